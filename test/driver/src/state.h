// Everything that the stand-in knows, and the lock that each entry takes.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string_view>

#include "driver/src/memory.h"
#include "driver/standin.h"

namespace standin {

/// README.md explains each.
struct Settings {
  Size devices = 1;
  Size capacity = Size{16} << 30;
  Size contextBytes = 0;
  Size unobtainableBytes = 0;
  Size pinnedCapacity = Size{4} << 30;
  Size granularity = Size{2} << 20;
  Size addressLimit = Size{1} << 47;
  Size virtualMemory = 1;
  Size initError = 0;
  Size driverVersion = 12040;
  Size computeMajor = 8;
  Size computeMinor = 0;
  Size pollsToFinish = 10;
  Size freeWaits = 0;
  Size peerAccess = 1;
  Size failingPeers = 0;
  Size peerError = cuda::kInvalidDevice;
  Size integrated = 0;
  Size pageCacheBytes = 0;
  Size wsl = 0;
};

struct Failure {
  std::string function;
  std::uint64_t skip = 0;
  std::uint64_t times = 1;
  Result code = 0;
};

using ThreadId = std::uint64_t;

struct Gpu {
  std::uint64_t retains = 0;
  std::uint64_t contextsCreated = 0;
  Result fault = cuda::kSuccess;
  Size neighbourBytes = 0;
  std::optional<int> card;  ///< Its place in the machine, where that is not its ordinal.
  std::map<ThreadId, StreamId> builtInStreams;  ///< The legacy stream is thread 0's.
};

struct Event {
  int device = 0;
  Clock clock;
  bool blockingSync = false;
  std::shared_ptr<Capture> capture;  ///< In which it was last recorded.
  std::uint64_t polls = 0;
};

struct State {
  [[nodiscard]] Size freeBytes(int device) const;
  [[nodiscard]] bool hasRoom(int device, Size bytes) const;
  void retainContext(int device);
  void releaseContext(int device);
  StreamHandle createStream(int device, bool blocking);
  void destroyStream(StreamHandle handle);
  /// Null for a dead handle. `device` is the one that 0, 1 and 2 refer to.
  Stream* findStream(StreamHandle handle, int device);
  void freeSegment(Address address);
  void freePinned(Address address);

  Settings settings;
  std::string reportFile;
  bool initialized = false;
  std::array<Gpu, kMaxDevices> gpus;
  std::map<ThreadId, std::vector<int>> contextStacks;
  Memory memory;
  Scheduler scheduler;
  std::map<StreamHandle, StreamId> streams;
  std::vector<StreamHandle> deadStreamHandles;
  std::set<StreamHandle> foreignStreams;
  std::map<std::uint64_t, Event> events;
  std::uint64_t nextEvent = 0xe0000000;
  std::map<ThreadId, int> captureModes;
  std::map<std::uint64_t, std::shared_ptr<Capture>> graphs;
  std::uint64_t lastGraph = 0;

  std::vector<Failure> failures;
  std::map<std::string_view, std::uint64_t> calls;
  std::uint64_t totalCalls = 0;
  std::uint64_t injected = 0;
  std::uint64_t abandoned = 0;
  std::uint64_t sleepers = 0;
  std::uint64_t spins = 0;
  MisuseLog log;

 private:
  void resetContext(int device);
};

ThreadId thisThread();
void applySettings(State& state, const std::string& settings);
/// Takes the ordinals in CUDA_VISIBLE_DEVICES, up to the first that is not there.
void showOnly(State& state, const std::string& visible);
void addFailure(State& state, const std::string& function, std::uint64_t nth, Result code,
                std::uint64_t times);
/// The documented names of all exported functions.
const std::set<std::string_view>& functionNames();

/// Holds the one lock.
class Entry {
 public:
  explicit Entry(const char* name);
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;
  ~Entry();

  State* operator->() const { return state_.get(); }
  State& operator*() const { return *state_; }

  /// Runs that work, sleeping while any of it is blocked, and tells the host that it is done.
  /// The clock is a copy because the state may change meanwhile.
  void wait(Clock clock);
  static void wakeSleepers();
  void replaceState();

 private:
  const char* name_;
  std::unique_lock<std::mutex> lock_;
  std::shared_ptr<State> state_;
};

}  // namespace standin
