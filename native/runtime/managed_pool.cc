#include "runtime/managed_pool.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "base/format.h"
#include "device/cuda_device.h"
#include "device/host_device.h"
#include "device/simulated_device.h"
#include "residency/swap_store.h"
#include "runtime/warnings.h"

namespace vrampool {
namespace {

Backend detectBackend() {
  const CudaSurvey survey = surveyCuda();
  if (!survey.devices.empty()) return Backend::Cuda;
  warnOnce("Using host memory instead of a GPU: " + survey.absence +
           ". Set VRAMPOOL_BACKEND=host to silence this, or cuda to make it an error.");
  return Backend::Host;
}

Size simulatedBytes(const Settings& settings) {
  if (!settings.limit || settings.limit->share > 0) return kDefaultSimulatedBytes;
  return std::min(settings.limit->bytes, kMaxLimit);
}

std::shared_ptr<Device> chooseDevice(const Settings& settings) {
  const Backend backend = settings.backend ? *settings.backend : detectBackend();
  if (backend == Backend::Cuda) return openCudaDevice(settings.device, warnOnce);
  if (backend == Backend::Host) return openHostDevice();
  return openSimulatedDevice(simulatedBytes(settings));
}

std::string originOf(const Settings& settings, const std::string& option) {
  const auto found = settings.origins.find(option);
  return found == settings.origins.end() ? "the " + option + " option" : found->second;
}

// The default folder is needed only if a model does not fit the RAM for it.
void warnOfSleepDir(const Settings& settings) {
  if (settings.origins.count("sleepDir") == 0 ||
      access((settings.sleepDir + "/.").c_str(), W_OK) == 0)
    return;
  warnOnce("Sleeping models cannot be written to " + quote(settings.sleepDir) + " (" +
           originOf(settings, "sleepDir") + "): " + std::generic_category().message(errno) + ".");
}

PoolConfig poolConfig(const Settings& settings, const DeviceInfo& device) {
  const Size deviceBytes = device.totalBytes;
  PoolConfig config;
  if (settings.limit) {
    config.limit = settings.limit->of(deviceBytes);
    config.limitOrigin = originOf(settings, "limit");
  }
  if (config.limit > deviceBytes) {
    warnOnce("The " + formatSize(config.limit) + " of " + config.limitOrigin +
             " is more than the device has, so the limit is " + formatSize(deviceBytes) + ".");
  }
  config.maxSplitSize = settings.maxSplitSize;
  config.bucketsPerAlloc = settings.bucketsPerAlloc;
  config.layout = settings.layout;
  config.pageSize = settings.pageSize;
  config.debug = settings.debug;
  config.sleepLimit = settings.sleepLimit ? *settings.sleepLimit : SwapStore::defaultLimit(device);
  config.sharedSleepLimit = !settings.sleepLimit;
  if (device.integrated && config.sleepLimit > 0) {
    warnOnce("The GPU shares its memory with the host, so models that sleep in the RAM of " +
             originOf(settings, "sleepLimit") + " free none.");
  }
  config.deviceWaits = settings.deviceWaits;
  config.sleepDir = settings.sleepDir;
  config.recorded = !settings.trace.empty();
  warnOfSleepDir(settings);
  return config;
}

// Ordinals differ between processes.
std::shared_ptr<group::Member> memberOf(const Settings& settings, const DeviceInfo& device) {
  const std::string origin = originOf(settings, "group");
  if (device.backend == Backend::Cuda && device.uuid.empty()) {
    throw Error(ErrorCode::Config, "A group (" + origin + ") knows a GPU by its UUID, which " +
                                       "needs a driver for CUDA 11.4 or later.");
  }
  const std::string name =
      device.backend == Backend::Cuda ? device.uuid : backendName(device.backend);
  return std::make_shared<group::Member>(settings.group, origin, name);
}

Error noThread(const std::string& needs, const std::system_error& error) {
  return {ErrorCode::Config, "Cannot start the thread that " + needs + " needs: " + error.what() +
                                 ". Raise the limit on threads, or unset them."};
}

Size cappedReserve(const Settings& settings, const Pool& pool) {
  const Size deviceBytes = pool.deviceInfo().totalBytes;
  const Size reserve = settings.reserve.of(deviceBytes);
  const Size limit = settings.limit ? settings.limit->of(deviceBytes) : deviceBytes;
  // Only a limit that the user chose caps it. More than the device has must fail, not take all.
  if (reserve > deviceBytes && (!settings.limit || limit > deviceBytes)) return reserve;
  if (reserve > limit) {
    warnOnce("The " + formatSize(reserve) + " of " + originOf(settings, "reserve") +
             " is more than " + originOf(settings, "limit") + " allows, so the reserve is " +
             formatSize(pool.config().limit) + ".");
  }
  return std::min(reserve, pool.config().limit);
}

}  // namespace

ManagedPool::ManagedPool(const Settings& settings, Use use)
    : settings_(settings), shared_(use == Use::Shared) {
  const std::shared_ptr<Device> device = chooseDevice(settings);
  const PoolConfig requested = poolConfig(settings, device->info());
  pool_ = std::make_unique<Pool>(device, requested, warnOnce);
  transit_.emplace(*pool_);
  try {
    queue_ = std::make_unique<AdmissionQueue>(
        *pool_, settings.group.empty() ? nullptr : memberOf(settings, device->info()), warnOnce);
  } catch (const std::system_error& error) {
    throw noThread("a group", error);
  }
  if (const Size reserve = cappedReserve(settings, *pool_); reserve > 0) {
    pool_->reserve(reserve);
    settings_.reserve = {pool_->stats().reserveBytes, 0};
  }

  const PoolConfig& config = pool_->config();
  settings_.backend = pool_->deviceInfo().backend;
  settings_.limit = SizeOrShare{config.limit, 0};
  settings_.maxSplitSize = config.maxSplitSize;
  settings_.layout = config.layout;
  settings_.pageSize = config.pageSize;
  settings_.sleepLimit = config.sleepLimit;
  for (LimitsByName* limits : {&settings_.tagLimits, &settings_.modelLimits}) {
    for (auto& [name, limit] : *limits) limit = {limit.of(device->info().totalBytes), 0};
  }
  for (const auto& [tag, limit] : settings_.tagLimits) setTagLimit(tag, limit.bytes);
  queue_->setLimit(settings.queueLimit);
  try {
    startThreads();
  } catch (const std::system_error& error) {
    throw noThread("idleReleaseMs or trace", error);
  }
}

ManagedPool::~ManagedPool() { stopThreads(); }

void ManagedPool::startThreads() {
  if (settings_.idleReleaseMs > 0) {
    timer_.emplace(*pool_, std::chrono::milliseconds(settings_.idleReleaseMs));
  }
  if (!settings_.trace.empty()) {
    recorder_ = std::make_unique<trace::TraceRecorder>(
        settings_.trace, originOf(settings_, "trace"), warnOnce, trace::TraceLimits{},
        !settings_.group.empty());
    settings_.trace = recorder_->path();
  }
  exitHook_.emplace(pool_->deviceInfo().backend, [this] { stopThreads(); });
  // Last, since a constructor that throws would leave the pool with a recorder that is gone.
  const std::lock_guard lock(stopMutex_);
  pool_->setRecorder(recorder_.get());
}

void ManagedPool::stopThreads() noexcept {
  const std::lock_guard lock(stopMutex_);
  timer_.reset();
  queue_->stopAgent();
  if (recorder_) pool_->setRecorder(nullptr);
  recorder_.reset();
}

void ManagedPool::setTagLimit(const std::string& name, Size bytes) {
  const TagId tag = pool_->tag(name);
  // Past the most tags, later ones share an id, and a limit would fall on all of them.
  if (pool_->tagName(tag) != name) {
    throw Error(ErrorCode::InvalidArgument, "The pool already has " + std::to_string(kMaxTags) +
                                                " tags, so a new one cannot have a limit.");
  }
  pool_->setTagLimit(tag, bytes);
}

void ManagedPool::requireClosable() const {
  if (!keptOpen_) return;
  throw Error(ErrorCode::InvalidArgument,
              shared_
                  ? "The shared pool cannot be closed, because other threads and runtimes use it. "
                    "trim() gives its idle memory back, and createPool() makes a pool that closes."
                  : "The pool serves ONNX Runtime, so it cannot be closed. "
                    "trim() gives its idle memory back.");
}

void ManagedPool::leave(OwnerId owner) noexcept {
  if (keptOpen_ && !shared_) transit_->freeAll();
  if (keptOpen_) pool_->releaseOwner(owner);
  close();
}

void ManagedPool::close() noexcept {
  if (keptOpen_) return;
  stopThreads();
  pool_->close();
}

}  // namespace vrampool
