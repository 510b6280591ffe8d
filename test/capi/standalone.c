/* A program without Node, on libvrampool.so. It allocates each size in its arguments, or frees the
 * Nth for "-N", and prints the statistics or the first error as JSON. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <vrampool.h>

static const vrampool_api* api;

static void check(vrampool_status status) {
  if (status == VRAMPOOL_OK) return;
  printf("{\"code\":\"%s\"}\n", api->status_name(status));
  (void)fputs(api->last_error(), stderr);
  exit(1);
}

int main(int count, char** arguments) {
  api = vrampool_get_api(VRAMPOOL_API_VERSION);
  if (api == NULL || vrampool_get_api(VRAMPOOL_API_VERSION + 1) != NULL) return 2;

  vrampool_pool* pool = NULL;
  check(api->get_pool(VRAMPOOL_DEFAULT_DEVICE, VRAMPOOL_CUDA | VRAMPOOL_HOST, &pool));
  void* addresses[count];
  for (int i = 1; i < count; i++) {
    const long long step = strtoll(arguments[i], NULL, 10);
    check(step < 0 ? api->free(pool, addresses[-step])
                   : api->alloc(pool, step, NULL, VRAMPOOL_NO_TAG, &addresses[i]));
  }

  vrampool_stats stats;
  check(api->stats(pool, &stats, sizeof stats));
  printf("{\"requestedBytes\":%" PRIu64 ",\"allocatedBytes\":%" PRIu64 ",\"reservedBytes\":%" PRIu64
         ",\"peakReservedBytes\":%" PRIu64 ",\"limitBytes\":%" PRIu64 ",\"slabs\":%" PRIu64
         ",\"stitches\":%" PRIu64 ",\"driverCalls\":%" PRIu64 "}\n",
         stats.requested_bytes, stats.allocated_bytes, stats.reserved_bytes,
         stats.peak_reserved_bytes, stats.limit_bytes, stats.slabs, stats.stitches,
         stats.driver_calls);
  return 0;
}
