/* Reads what must not show in arguments or on the screen. */
#pragma once

#include "base/buffer.h"

/* From a terminal, one line after "`what` `name`: ". From anything else, all of standard input.
 * Fails with a negative errno. */
int prompt_read_unseen(const char *what, const char *name, struct buffer *value);
