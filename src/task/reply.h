/* Finds the code in a model's reply, which may be anything. No I/O. */
#pragma once

#include "base/json.h"

#define REPLY_TOOL "run_python"

/* Both give an array of cells: objects with "code", or with a "problem" to tell the model. */

/* One for each tool call, with its "id". */
json_t *reply_calls(const json_t *message);
/* One for each fenced block of Python or Bash. */
json_t *reply_fences(struct slice text);
