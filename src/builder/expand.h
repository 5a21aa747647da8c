/* Variables in the arguments of a step, as a Dockerfile has them. Nothing is ever run. */
#pragma once

#include "base/json.h"

/* Replaces $NAME, ${NAME}, ${NAME:-word} and ${NAME:+word}, the last two also without the colon,
 * from the object `variables`. "\$" is a dollar sign. The result is to be freed. */
int expand_variables(const char *text, const json_t *variables, char **ret_text, struct error *err);
