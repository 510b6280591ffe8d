#include "device/cuda/gpu.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "device/cuda/context_device.h"
#include "device/cuda/peers.h"
#include "device/host/ram.h"
#include "device/page_probe.h"

namespace vrampool::cuda {
namespace {

AllocationProperties propertiesOn(DeviceId device) {
  AllocationProperties properties;
  properties.location.id = device;
  return properties;
}

// WSL 2 says "not ready" where the device is full.
Status withRefusal(Status status) {
  if (status.code == kNotReady) status.code = kOutOfMemory;
  return status;
}

std::string uuidText(const Uuid& uuid) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text = "GPU";
  for (std::size_t i = 0; i < uuid.bytes.size(); ++i) {
    if (i <= 10 && i != 2 && i % 2 == 0) text += '-';
    text += {kDigits[uuid.bytes[i] >> 4U], kDigits[uuid.bytes[i] & 15U]};
  }
  return text;
}

class Gpu final : public ContextDevice {
 public:
  Gpu(const Driver& driver, const DeviceInfo& info, std::shared_ptr<Peers> peers,
      const std::string& root = "")
      : ContextDevice(driver, info), peers_(std::move(peers)) {
    if (info.integrated) ram_.emplace(root);
  }

  /// 0 once the device has faulted, so that a health check can still report the fault.
  Size freeBytes() override {
    if (faulted()) return 0;
    std::size_t free = 0;
    std::size_t total = 0;
    const Status status =
        inContext([&] { return relaxed([&] { return driver_.cuMemGetInfo(&free, &total); }); });
    if (faulted() || status.code == kOutOfMemory) return 0;
    driver_.require(status);
    // The driver leaves out the page cache, which the kernel gives up on demand.
    return ram_ ? std::max<Size>(free, std::min(ram_->available(), info().totalBytes)) : free;
  }

  std::optional<Address> allocSegment(Size bytes) override {
    Address address = 0;
    if (!ask(kOutOfMemory, [&] { return counted(driver_.cuMemAlloc(&address, bytes)); })) {
      return std::nullopt;
    }
    return address;
  }

  void freeSegment(Address address, Size /*bytes*/) noexcept override {
    giveBack([&] { return counted(driver_.cuMemFree(address)); });
  }

  void* allocPinned(Size bytes) override {
    void* memory = nullptr;
    const auto call = [&] { return driver_.cuMemHostAlloc(&memory, bytes, kHostAllocPortable); };
    return ask(kOutOfMemory, call) ? memory : nullptr;
  }

  void freePinned(void* memory, Size /*bytes*/) noexcept override {
    giveBack([&] { return driver_.cuMemFreeHost(memory); });
  }

  PageSupport probePages() override {
    // A GPU that gives no context is unusable in either layout, so that is an error.
    requireHealthy();
    driver_.require(retainContext());

    // On its own object, the probe's calls are not counted and its failures are not our faults.
    Gpu scratch(driver_, info(), peers_);
    PageSupport support;
    try {
      granularity_ = scratch.granularity();
      support = probeByAliasing(scratch, granularity_);
    } catch (const Error& error) {
      support.problem = error.what();
    }
    if (scratch.contextLost_) recordFault(scratch.fault().c_str());
    requireHealthy();
    return support;
  }

  std::optional<Address> reserveAddresses(Size bytes) override {
    const Size alignment = granularity();
    Address address = 0;
    const auto call = [&] {
      return counted(driver_.cuMemAddressReserve(&address, bytes, alignment, 0, 0));
    };
    return ask(kOutOfMemory, call) ? std::optional(address) : std::nullopt;
  }

  void freeAddresses(Address address, Size bytes) noexcept override {
    giveBack([&] { return counted(driver_.cuMemAddressFree(address, bytes)); });
  }

  std::optional<PageHandle> createPage(Size pageSize) override {
    requirePages();
    PageHandle page = 0;
    const AllocationProperties properties = propertiesOn(id_);
    const auto call = [&] {
      return withRefusal(counted(driver_.cuMemCreate(&page, pageSize, &properties, 0)));
    };
    return ask(kOutOfMemory, call) ? std::optional(page) : std::nullopt;
  }

  void releasePage(PageHandle page, Size /*pageSize*/) noexcept override {
    giveBack([&] { return counted(driver_.cuMemRelease(page)); });
  }

  bool mapPages(Address address, const PageHandle* pages, std::size_t count,
                Size pageSize) override {
    requirePages();
    if (count == 0) return true;
    return ask(kOutOfMemory, [&] {
      Status status;
      std::size_t mapped = 0;
      for (; mapped < count; ++mapped) {
        status =
            counted(driver_.cuMemMap(address + mapped * pageSize, pageSize, 0, pages[mapped], 0));
        if (!status.ok()) break;
      }
      if (status.ok()) status = counted(peers_->grant(address, count * pageSize));
      if (!status.ok() && !isSticky(status.code)) unmapPages(address, mapped, pageSize);
      return withRefusal(status);
    });
  }

  // One call a page: that a single call may span several mappings is not documented.
  void unmapPages(Address address, std::size_t count, Size pageSize) noexcept override {
    std::size_t done = 0;
    Status failure;
    giveBack([&] {
      for (; done < count; ++done) {
        const Status status = persist(
            [&] { return counted(driver_.cuMemUnmap(address + done * pageSize, pageSize)); });
        if (failure.ok()) failure = status;
      }
      return failure;
    });
  }

  StreamHandle createStream() override {
    Stream stream = nullptr;
    run([&] { return driver_.cuStreamCreate(&stream, kStreamNonBlocking); });
    return toNumber(stream);
  }

  void destroyStream(StreamHandle stream) noexcept override {
    giveBack([&] { return driver_.cuStreamDestroy(toHandle<Stream>(stream)); });
  }

  std::optional<std::uint64_t> streamIdentity(StreamHandle stream) override {
    if (!driver_.cuStreamGetId) return std::nullopt;
    std::uint64_t identity = 0;
    askPlainly(kSuccess,
               [&] { return driver_.cuStreamGetId(toHandle<Stream>(stream), &identity); });
    return identity;
  }

  bool isCapturing(StreamHandle stream) override {
    if (!driver_.cuStreamIsCapturing) return false;
    int state = kCaptureNone;
    // The default stream answers with an error while a stream that is ordered against it captures.
    const bool answered = askPlainly(kCaptureImplicit, [&] {
      return driver_.cuStreamIsCapturing(toHandle<Stream>(stream), &state);
    });
    return !answered || state != kCaptureNone;
  }

  bool isStreamIdle(StreamHandle stream) override {
    return ask(kNotReady, [&] { return driver_.cuStreamQuery(toHandle<Stream>(stream)); });
  }

  // cuStreamSynchronize spins, so it serves only where no event can be had.
  void synchronizeStream(StreamHandle stream) override {
    auto* const handle = toHandle<Stream>(stream);
    wait([&] {
      Event event = nullptr;
      if (!driver_.cuEventCreate(&event, kBlockingEvent).ok()) {
        return driver_.cuStreamSynchronize(handle);
      }
      const Status status = driver_.cuEventRecord(event, handle).ok()
                                ? driver_.cuEventSynchronize(event)
                                : driver_.cuStreamSynchronize(handle);
      const Status destroyed = persist([&] { return driver_.cuEventDestroy(event); });
      return status.ok() ? destroyed : status;
    });
  }

  void synchronize() override {
    wait([&] { return driver_.cuCtxSynchronize(); });
  }

  EventHandle createEvent() override {
    Event event = nullptr;
    run([&] { return driver_.cuEventCreate(&event, kBlockingEvent); });
    return toNumber(event);
  }

  void destroyEvent(EventHandle event) noexcept override {
    giveBack([&] { return driver_.cuEventDestroy(toHandle<Event>(event)); });
  }

  void recordEvent(EventHandle event, StreamHandle stream) override {
    run([&] { return driver_.cuEventRecord(toHandle<Event>(event), toHandle<Stream>(stream)); });
  }

  bool isEventDone(EventHandle event) override {
    return ask(kNotReady, [&] { return driver_.cuEventQuery(toHandle<Event>(event)); });
  }

  void synchronizeEvent(EventHandle event) override {
    wait([&] { return driver_.cuEventSynchronize(toHandle<Event>(event)); });
  }

  void waitForEvent(StreamHandle stream, EventHandle event) override {
    run([&] {
      return driver_.cuStreamWaitEvent(toHandle<Stream>(stream), toHandle<Event>(event), 0);
    });
  }

  void copyToDevice(Address to, const void* from, Size bytes, StreamHandle stream) override {
    if (bytes == 0) return;
    run([&] { return driver_.cuMemcpyHtoDAsync(to, from, bytes, toHandle<Stream>(stream)); });
  }

  void copyToHost(void* to, Address from, Size bytes, StreamHandle stream) override {
    if (bytes == 0) return;
    run([&] { return driver_.cuMemcpyDtoHAsync(to, from, bytes, toHandle<Stream>(stream)); });
  }

  void copyOnDevice(Address to, Address from, Size bytes, StreamHandle stream) override {
    if (bytes == 0) return;
    run([&] { return driver_.cuMemcpyDtoDAsync(to, from, bytes, toHandle<Stream>(stream)); });
  }

  void fill(Address to, std::uint8_t value, Size bytes, StreamHandle stream) override {
    if (bytes == 0) return;
    run([&] { return driver_.cuMemsetD8Async(to, value, bytes, toHandle<Stream>(stream)); });
  }

 private:
  static constexpr unsigned kBlockingEvent = kEventDisableTiming | kEventBlockingSync;

  void requirePages() const {
    if (const char* missing = driver_.missingForPages()) {
      throw Error(ErrorCode::Driver, "The driver lacks " + std::string(missing) + ".");
    }
  }

  Size granularity() {
    requirePages();
    if (granularity_ != 0) return granularity_;
    std::size_t bytes = 0;
    const AllocationProperties properties = propertiesOn(id_);
    run([&] {
      return driver_.cuMemGetAllocationGranularity(&bytes, &properties, kGranularityMinimum);
    });
    return granularity_ = bytes;
  }

  Status counted(Status status) {
    countMemoryCalls();
    return status;
  }

  const std::shared_ptr<Peers> peers_;
  std::optional<host::Ram> ram_;  ///< Of an integrated GPU.
  std::atomic<Size> granularity_{0};
};

}  // namespace

DeviceInfo describeGpu(const Driver& driver, int ordinal) {
  DeviceInfo info;
  info.backend = Backend::Cuda;
  info.ordinal = ordinal;
  DeviceId id = 0;
  std::array<char, 256> name{};
  driver.require(driver.cuDriverGetVersion(&info.driverVersion));
  driver.require(driver.cuDeviceGet(&id, ordinal));
  driver.require(driver.cuDeviceGetName(name.data(), static_cast<int>(name.size()) - 1, id));
  driver.require(driver.cuDeviceTotalMem(&info.totalBytes, id));
  driver.require(driver.cuDeviceGetAttribute(&info.computeMajor, kAttributeComputeMajor, id));
  driver.require(driver.cuDeviceGetAttribute(&info.computeMinor, kAttributeComputeMinor, id));
  info.name = name.data();
  int integrated = 0;
  driver.require(driver.cuDeviceGetAttribute(&integrated, kAttributeIntegrated, id));
  info.integrated = integrated != 0;
  if (driver.cuDeviceGetUuid) {
    Uuid uuid;
    driver.require(driver.cuDeviceGetUuid(&uuid, id));
    info.uuid = uuidText(uuid);
  }
  return info;
}

std::shared_ptr<Device> openGpu(const Driver& driver, int ordinal, const std::string& root,
                                const WarningSink& warn) {
  const DeviceInfo info = describeGpu(driver, ordinal);
  return std::make_shared<Gpu>(driver, info, std::make_shared<Peers>(driver, ordinal, warn), root);
}

}  // namespace vrampool::cuda
