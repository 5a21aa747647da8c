/* Makes the sandbox's TLS clients trust more certificate authorities. */
#pragma once

#include "base/slice.h"
#include "daemon/environment.h"

/* curl and git read the system's bundle. Python's packages and Node bring lists of their own, so
 * they get variables, except where `variables` already names a file: that one is extended. */
int trust_authorities(struct slice pem, struct environment *variables, struct error *err);
