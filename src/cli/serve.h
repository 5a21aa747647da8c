#pragma once

#include "contract/instance.h"

/* The option of `areia stop` and `areia uninstall`, for an int64_t at `offset`. */
#define STOP_WAIT_OPTION(offset) \
    {OPTION_NUMBER,              \
     offset,                     \
     "wait",                     \
     .placeholder = "SECONDS",   \
     .fallback = "600",          \
     .min = 1,                   \
     .max = INT32_MAX,           \
     .help = "The longest that writing one sandbox to disk may take"}

/* Ends the server and its sandboxes. Without `force`, one that is paused in memory prevents that.
 */
int serve_stop(const struct instance *instance, bool force, struct error *err);
