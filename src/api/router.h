/* From a request to the handler of its route. */
#pragma once

#include "api/route.h"

#define _auto_call_ _cleanup_(api_call_free)

/* Checks the key, fills in the rest of `call`, runs the handler and responds. */
void router_serve(struct api_call *call);
void api_call_free(struct api_call *call);
void api_release_body(struct api_call *call);
