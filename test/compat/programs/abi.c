/* Calls every function of the released C ABI: as a program, or with -DAS_ADDON as a Node addon.
 * It needs VRAMPOOL_BACKEND=host and VRAMPOOL_LIMIT=64MiB. */
#include <assert.h>
#include <stdio.h>
#include <string.h>
#include <vrampool.h>

enum { MiB = 1 << 20 };

static void checkStatusNames(const vrampool_api* api) {
  const char* const names[] = {
      [VRAMPOOL_ERROR_OUT_OF_MEMORY] = "ERR_VRAMPOOL_OUT_OF_MEMORY",
      [VRAMPOOL_ERROR_CONFIG] = "ERR_VRAMPOOL_CONFIG",
      [VRAMPOOL_ERROR_INVALID_ARGUMENT] = "ERR_VRAMPOOL_INVALID_ARGUMENT",
      [VRAMPOOL_ERROR_FREED] = "ERR_VRAMPOOL_FREED",
      [VRAMPOOL_ERROR_CLOSED] = "ERR_VRAMPOOL_CLOSED",
      [VRAMPOOL_ERROR_DRIVER] = "ERR_VRAMPOOL_DRIVER",
      [VRAMPOOL_ERROR_OVERRUN] = "ERR_VRAMPOOL_OVERRUN",
      [VRAMPOOL_ERROR_INTERNAL] = "ERR_VRAMPOOL_INTERNAL",
  };
  for (int status = VRAMPOOL_ERROR_OUT_OF_MEMORY; status <= VRAMPOOL_ERROR_INTERNAL; status++) {
    assert(strcmp(api->status_name(status), names[status]) == 0);
  }
}

/* With 1000 bytes live, after a peak of 8 MiB more. */
static void checkStats(const vrampool_api* api, vrampool_pool* pool) {
  struct {
    vrampool_stats stats;
    uint64_t after;
  } out = {.after = 7};
  assert(api->stats(pool, &out.stats, sizeof out.stats) == VRAMPOOL_OK);
  assert(out.after == 7);
  const vrampool_stats s = out.stats;
  assert(s.requested_bytes == 1000 && s.peak_requested_bytes == 8 * MiB + 1000);
  assert(s.allocated_bytes == 1024 && s.peak_allocated_bytes == 8 * MiB + 1024);
  assert(s.reserved_bytes >= 1024 && s.peak_reserved_bytes >= s.peak_allocated_bytes);
  assert(s.limit_bytes == 64 * MiB);
  assert(s.largest_allocatable_bytes >= 8 * MiB && s.largest_allocatable_bytes < 64 * MiB);
  assert(s.live_buffers == 1 && s.slabs == 1 && s.stitches == 0 && s.driver_calls > 0);
}

#if VRAMPOOL_API_VERSION >= 2
static void useVersion2(const vrampool_api* api, vrampool_pool* pool) {
  assert(strcmp(api->status_name(VRAMPOOL_ERROR_ASLEEP), "ERR_VRAMPOOL_ASLEEP") == 0);
  uint32_t work = 1;
  assert(api->current_work(pool, &work) == VRAMPOOL_OK && work == VRAMPOOL_NO_WORK);
  assert(api->work_for(pool, work) == VRAMPOOL_OK);

  void* const stream = &work;
  uint32_t graph = VRAMPOOL_UNDECLARED_GRAPHS;
  void* captured = NULL;
  void* later = NULL;
  assert(api->begin_capture(pool, stream, &graph) == VRAMPOOL_OK);
  assert(graph != VRAMPOOL_UNDECLARED_GRAPHS);
  assert(api->alloc(pool, 2 * MiB, stream, VRAMPOOL_NO_TAG, &captured) == VRAMPOOL_OK);
  assert(api->free(pool, captured) == VRAMPOOL_OK);
  assert(api->end_capture(pool, graph) == VRAMPOOL_OK);
  assert(api->alloc(pool, 2 * MiB, stream, VRAMPOOL_NO_TAG, &later) == VRAMPOOL_OK);
  assert(later != captured);
  assert(api->free(pool, later) == VRAMPOOL_OK);
  assert(api->release_graph(pool, graph) == VRAMPOOL_OK);
  assert(api->release_graph(pool, VRAMPOOL_UNDECLARED_GRAPHS) == VRAMPOOL_OK);
  assert(api->synchronize(pool) == VRAMPOOL_OK);
}
#endif

static void useEveryFunction(const vrampool_api* api) {
  assert(api->version >= VRAMPOOL_API_VERSION);
  checkStatusNames(api);

  vrampool_pool* pool = NULL;
  uint32_t kind = 0;
  int device = -1;
  assert(api->get_pool(VRAMPOOL_DEFAULT_DEVICE, VRAMPOOL_CUDA, &pool) == VRAMPOOL_ERROR_CONFIG);
  assert(api->get_pool(0, VRAMPOOL_HOST | VRAMPOOL_SIMULATED, &pool) == VRAMPOOL_OK);
  assert(api->describe(pool, &kind, &device) == VRAMPOOL_OK);
  assert(kind == VRAMPOOL_HOST && device == 0);

  uint32_t tag = VRAMPOOL_NO_TAG;
  void* address = NULL;
  assert(api->get_tag(pool, "kept", &tag) == VRAMPOOL_OK && tag != VRAMPOOL_NO_TAG);
  assert(api->alloc(pool, 1000, NULL, tag, &address) == VRAMPOOL_OK);
  assert(address != NULL && (uintptr_t)address % 256 == 0);
  assert(api->alloc(pool, 65 * MiB, NULL, tag, &address) == VRAMPOOL_ERROR_OUT_OF_MEMORY);
  assert(address == NULL && strlen(api->last_error()) > 0);

  void* const stream = &device; /* The host backend takes any handle. */
  uint32_t adoption = 0;
  assert(api->adopt_stream(pool, stream, &adoption) == VRAMPOOL_OK);
  assert(api->alloc(pool, 8 * MiB, NULL, VRAMPOOL_NO_TAG, &address) == VRAMPOOL_OK);
  memset(address, 1, 8 * MiB);
  assert(api->used_on(pool, address, stream) == VRAMPOOL_OK);
  assert(api->free(pool, address) == VRAMPOOL_OK);
  assert(api->free(pool, address) == VRAMPOOL_ERROR_FREED);
  assert(api->free(pool, NULL) == VRAMPOOL_OK);
  assert(api->release_stream(pool, adoption) == VRAMPOOL_OK);

#if VRAMPOOL_API_VERSION >= 2
  useVersion2(api, pool);
#endif

  uint64_t released = UINT64_MAX;
  assert(api->trim(pool, &released) == VRAMPOOL_OK && released < 64 * MiB);
  checkStats(api, pool);
}

#ifdef AS_ADDON
#include <vrampool_node.h>

static napi_value run(napi_env env, napi_callback_info info) {
  napi_value argument = NULL;
  size_t count = 1;
  napi_get_cb_info(env, info, &count, &argument, NULL, NULL);
  const vrampool_api* const api = vrampool_api_from_js(env, argument);
  if (api != NULL) useEveryFunction(api);
  return NULL;
}

NAPI_MODULE_INIT() {
  napi_create_function(env, "run", NAPI_AUTO_LENGTH, run, NULL, &exports);
  return exports;
}
#else
int main(void) {
  useEveryFunction(vrampool_get_api(VRAMPOOL_API_VERSION));

  /* PyTorch's allocations need a GPU, so here their functions are only linked. */
  void* (*volatile const alloc)(size_t, int, void*) = vrampool_torch_alloc;
  assert(alloc != NULL);
#if VRAMPOOL_API_VERSION >= 2
  void (*volatile const begin)(int, uint64_t, uint64_t, void*) = vrampool_torch_begin_pool;
  void (*volatile const end)(int, uint64_t, uint64_t) = vrampool_torch_end_pool;
  void (*volatile const release)(int, uint64_t, uint64_t) = vrampool_torch_release_pool;
  assert(begin != NULL && end != NULL && release != NULL);
#endif
  vrampool_stats stats;
  vrampool_torch_record_stream(NULL, NULL);
  vrampool_torch_free(NULL, 0, 0, NULL);
  vrampool_torch_empty_cache();
  assert(vrampool_torch_stats(0, &stats, sizeof stats) == VRAMPOOL_ERROR_CONFIG);
  puts("done");
  return 0;
}
#endif
