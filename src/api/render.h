/* Sandboxes as E2B's clients expect them. */
#pragma once

#include "sandbox/record.h"

/* SDKs choose their features by it. */
#define ENVD_VERSION "0.6.13"

/* What create and connect answer. */
json_t *render_sandbox(const struct sandbox *sandbox, const char *domain);
/* An entry of a list. One that has ended has the state "ended", and says when and why. */
json_t *render_record(const struct record *record);
