/* Host names in one spelling: lower case, with no final dot. */
#pragma once

#include "base/slice.h"

#define HOSTNAME_SIZE 254

/* False for anything that a resolver or a proxy could read as something else, such as "0x7f.1". */
bool hostname_parse(struct slice text, char ret_name[static HOSTNAME_SIZE]);
/* A name, or "*." and a name. */
bool hostname_parse_pattern(struct slice text, char ret_pattern[static HOSTNAME_SIZE]);

/* "*.x.com" matches names at any depth below x.com, and not x.com. Case does not count. */
bool hostname_matches(const char *pattern, const char *name);
