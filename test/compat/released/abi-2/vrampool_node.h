/* How a Node addon gets vrampool's function table from JavaScript. Needs Node-API 8. */
#ifndef VRAMPOOL_NODE_H
#define VRAMPOOL_NODE_H

#include <node_api.h>

#include "vrampool.h"

/* NOLINTBEGIN(modernize-use-nullptr): this is C. */

static const napi_type_tag vrampool_api_type_tag = {0x7672616d706f6f6cULL, 0x9c4e51d2a6b8f307ULL};

/* `value` is what getApi() of 'vrampool/capi' returned. The table lasts as long as the process and
 * serves every thread. On failure, throws a JavaScript error and gives NULL. */
static inline const vrampool_api* vrampool_api_from_js(napi_env env, napi_value value) {
  napi_valuetype type = napi_undefined;
  bool tagged = false;
  void* table = NULL;
  if (napi_typeof(env, value, &type) != napi_ok || type != napi_external ||
      napi_check_object_type_tag(env, value, &vrampool_api_type_tag, &tagged) != napi_ok ||
      !tagged || napi_get_value_external(env, value, &table) != napi_ok) {
    napi_throw_type_error(env, "ERR_VRAMPOOL_INVALID_ARGUMENT",
                          "Expected the value that getApi() of 'vrampool/capi' returns.");
    return NULL;
  }
  if (((const vrampool_api*)table)->version < VRAMPOOL_API_VERSION) {
    napi_throw_error(env, "ERR_VRAMPOOL_CONFIG",
                     "This addon was built for a newer vrampool. Update vrampool.");
    return NULL;
  }
  return (const vrampool_api*)table;
}

/* NOLINTEND(modernize-use-nullptr) */

#endif
