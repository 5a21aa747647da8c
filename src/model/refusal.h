/* What a provider's error means for us. All three formats have {"error": {"message"}}. No I/O.
 * Both functions fail as model_call() does, and add to the call's outcome. */
#pragma once

#include "model/connection.h"

#define RETRY_AFTER_MAX_MS (24 * 60 * 60 * 1000L)

int refusal_of_reply(struct provider_call *call, long status, struct slice body, struct error *err);
/* For the "error" of an event, which came after status 200. */
int refusal_of_event(struct provider_call *call, const json_t *error, struct error *err);
