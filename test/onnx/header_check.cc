// Compiles only if our declarations match the real header, of ONNX Runtime 1.23 or later:
//   c++ -std=c++17 -fsyntax-only -Inative -isystem FOLDER_OF_THE_HEADER test/onnx/header_check.cc
#include <onnxruntime_c_api.h>

#include <type_traits>

#include "onnx/ort_abi.h"

#pragma GCC diagnostic ignored "-Wignored-attributes"

namespace ort = vrampool::ort;

/// A type of the header, as ort_abi.h spells it.
template <typename T, typename = void>
struct Ours {
  using Type = T;
};
template <typename T>
struct Ours<T, std::enable_if_t<std::is_enum_v<T> && sizeof(T) == sizeof(int)>> {
  using Type = int;
};
template <>
struct Ours<OrtAllocator*> {
  using Type = ort::Allocator*;
};
template <>
struct Ours<const OrtAllocator*> {
  using Type = const ort::Allocator*;
};
template <typename Result, typename... Arguments, bool NoThrow>
struct Ours<Result (*)(Arguments...) noexcept(NoThrow)> {
  using Type = Result (*)(typename Ours<Arguments>::Type...);
};

#define CHECK_SLOT(ours, theirs)                                                \
  static_assert(offsetof(OrtApi, theirs) == ort::ours::kIndex * sizeof(void*)); \
  static_assert(std::is_same_v<Ours<decltype(OrtApi::theirs)>::Type, ort::ours::Function>)

#define CHECK_MEMBER(type, ours, theirs)                                   \
  static_assert(offsetof(Ort##type, theirs) == offsetof(ort::type, ours)); \
  static_assert(std::is_same_v<Ours<decltype(Ort##type::theirs)>::Type, decltype(ort::type::ours)>)

CHECK_SLOT(GetErrorMessage, GetErrorMessage);
CHECK_SLOT(CreateEnv, CreateEnv);
CHECK_SLOT(CreateMemoryInfo, CreateMemoryInfo);
CHECK_SLOT(ReleaseStatus, ReleaseStatus);
CHECK_SLOT(RegisterAllocator, RegisterAllocator);
CHECK_SLOT(SyncStreamGetHandle, SyncStream_GetHandle);

CHECK_MEMBER(ApiBase, getApi, GetApi);
CHECK_MEMBER(ApiBase, getVersionString, GetVersionString);
CHECK_MEMBER(Allocator, version, version);
CHECK_MEMBER(Allocator, alloc, Alloc);
CHECK_MEMBER(Allocator, free, Free);
CHECK_MEMBER(Allocator, info, Info);
CHECK_MEMBER(Allocator, reserve, Reserve);
CHECK_MEMBER(Allocator, allocOnStream, AllocOnStream);
static_assert(offsetof(OrtAllocator, GetStats) == offsetof(ort::Allocator, getStats));

static_assert(ort::kDeviceAllocator == OrtDeviceAllocator);
static_assert(ort::kMemTypeDefault == OrtMemTypeDefault);
static_assert(ORT_LOGGING_LEVEL_VERBOSE == 0 && ORT_LOGGING_LEVEL_WARNING == 2 &&
              ORT_LOGGING_LEVEL_FATAL == 4);
