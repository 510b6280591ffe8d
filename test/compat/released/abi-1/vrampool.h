/* vrampool's C ABI: stream-ordered memory from the process-wide pool.
 *
 * Every function may be called on any thread. One that fails leaves the pool and its buffers as
 * they were, and sets the calling thread's message, which last_error() gives.
 *
 * Later versions only add members to the end of the structs below. */
#ifndef VRAMPOOL_H
#define VRAMPOOL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define VRAMPOOL_API_VERSION 1

typedef int32_t vrampool_status;
enum {
  VRAMPOOL_OK = 0,
  VRAMPOOL_ERROR_OUT_OF_MEMORY = 1,
  VRAMPOOL_ERROR_CONFIG = 2,
  VRAMPOOL_ERROR_INVALID_ARGUMENT = 3,
  /* No live buffer of this ABI starts at the address. */
  VRAMPOOL_ERROR_FREED = 4,
  VRAMPOOL_ERROR_CLOSED = 5,
  VRAMPOOL_ERROR_DRIVER = 6,
  /* Debug mode found a write past the buffer's end. The buffer is freed all the same. */
  VRAMPOOL_ERROR_OVERRUN = 7,
  VRAMPOOL_ERROR_INTERNAL = 8
};

/* Kinds of memory, as bits. */
enum { VRAMPOOL_CUDA = 1, VRAMPOOL_HOST = 2, VRAMPOOL_SIMULATED = 4 };

/* The device that VRAMPOOL_DEVICE names, else the first. */
enum { VRAMPOOL_DEFAULT_DEVICE = -1 };

enum { VRAMPOOL_NO_TAG = 0 };

typedef struct vrampool_pool vrampool_pool;

typedef struct vrampool_stats {
  uint64_t requested_bytes;
  uint64_t allocated_bytes;
  uint64_t reserved_bytes;
  uint64_t peak_requested_bytes;
  uint64_t peak_allocated_bytes;
  uint64_t peak_reserved_bytes;
  uint64_t limit_bytes;
  uint64_t largest_allocatable_bytes;
  uint64_t live_buffers;
  uint64_t slabs;
  uint64_t stitches;
  uint64_t driver_calls;
} vrampool_stats;

/* A `stream` is a CUstream or cudaStream_t of the device's primary context, or NULL for the default
 * stream. */
typedef struct vrampool_api {
  /* The library's VRAMPOOL_API_VERSION. */
  uint32_t version;

  /* Valid until this thread's next call that fails. Never NULL. */
  const char* (*last_error)(void);
  /* The code as JavaScript sees it, such as "ERR_VRAMPOOL_OUT_OF_MEMORY". Never NULL. */
  const char* (*status_name)(vrampool_status status);

  /* The device's shared pool, opened from the environment unless it is open already. It lasts as
   * long as the process. `usable` has the kinds of memory that the caller can work on, and a pool
   * of another kind is an error. */
  vrampool_status (*get_pool)(int device, uint32_t usable, vrampool_pool** pool);
  /* Either result may be NULL. */
  vrampool_status (*describe)(vrampool_pool* pool, uint32_t* kind, int* device);
  /* The number under which alloc() counts memory as `name`. */
  vrampool_status (*get_tag)(vrampool_pool* pool, const char* name, uint32_t* tag);

  /* The address is aligned to 256, and ready for work queued on `stream`. It is NULL for 0 bytes
   * and after a failure. */
  vrampool_status (*alloc)(vrampool_pool* pool, size_t bytes, void* stream, uint32_t tag,
                           void** address);
  /* Work that is already queued on the buffer's streams may still use it. NULL is ignored. */
  vrampool_status (*free)(vrampool_pool* pool, void* address);
  /* Adds a stream whose work must end before the buffer is reused. */
  vrampool_status (*used_on)(vrampool_pool* pool, void* address, void* stream);

  /* Promises that the stream lives until release_stream(). The pool can then order it against
   * other streams with events, where it would otherwise wait for the whole device. */
  vrampool_status (*adopt_stream)(vrampool_pool* pool, void* stream, uint32_t* adoption);
  vrampool_status (*release_stream)(vrampool_pool* pool, uint32_t adoption);

  /* Releases idle memory above the reserve. `released` may be NULL. */
  vrampool_status (*trim)(vrampool_pool* pool, uint64_t* released);
  /* `size` is sizeof(vrampool_stats). */
  vrampool_status (*stats)(vrampool_pool* pool, vrampool_stats* stats, size_t size);
} vrampool_api;

/* The rest is exported by libvrampool.so, for processes without Node. An addon gets the table
 * through vrampool_node.h instead: the library would give it a second pool. */

/* NULL if the library is older than `version`. */
const vrampool_api* vrampool_get_api(uint32_t version);

/* For PyTorch's CUDAPluggableAllocator. PyTorch does not check the result of an allocation, so
 * vrampool_torch_alloc, alone in this header, reports failure with a C++ std::runtime_error. */
void* vrampool_torch_alloc(size_t bytes, int device, void* stream);
void vrampool_torch_free(void* address, size_t bytes, int device, void* stream);
void vrampool_torch_record_stream(void* address, void* stream);
void vrampool_torch_empty_cache(void);
vrampool_status vrampool_torch_stats(int device, vrampool_stats* stats, size_t size);

#ifdef __cplusplus
}
#endif

#endif
