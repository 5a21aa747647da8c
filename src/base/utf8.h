/* UTF-8 as RFC 3629 has it: no overlong forms, no surrogates, nothing past U+10FFFF. */
#pragma once

#include "base/buffer.h"

bool utf8_is_valid(struct slice bytes);

/* Appends `bytes` with U+FFFD for each maximal broken part, as Python and browsers decode. That
 * takes at most three times the room. False if `out` overflowed. */
bool utf8_repair(struct buffer *out, struct slice bytes);

/* The length without a last character that more bytes could still complete (three at most). */
size_t utf8_boundary(struct slice bytes);
