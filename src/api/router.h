/* From a request to the handler of its route. */
#pragma once

#include "api/api.h"
#include "api/route.h"

#define _auto_call_ _cleanup_(api_call_free)

/* Checks the key, fills in the rest of `call` and runs the handler. Returns the status of success.
 * Beyond the handler's failures, -EBADRQC: the path does not take this method. */
int router_dispatch(const struct api_request *request, struct api_call *call, struct error *err);
void api_call_free(struct api_call *call);
