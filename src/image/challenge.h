/* A registry's WWW-Authenticate header. */
#pragma once

#include "base/slice.h"

struct challenge {
    bool wants_token; /* or else a password */
    char realm[2048], service[256];
};

/* False if it is malformed, or neither Basic nor Bearer. */
bool challenge_parse(struct slice text, struct challenge *ret_challenge);
