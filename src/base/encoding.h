/* Bytes as text: base64, hex and percent-encoding. Each function appends to `out`, and returns
 * false, having added nothing, if the input is malformed or `out` is too small. */
#pragma once

#include "base/buffer.h"

#define BASE64_LENGTH(bytes) (((bytes) + 2) / 3 * 4)

/* The standard alphabet, padded. */
bool base64_encode(struct buffer *out, struct slice bytes);
/* The standard or the URL alphabet, padded or not, as proto3 JSON allows. */
bool base64_decode(struct buffer *out, struct slice text);

/* The value of one hexadecimal digit, or -1. */
int hex_digit_value(char digit);

/* Escapes all but letters, digits and "-._~". */
bool percent_encode(struct buffer *out, struct slice bytes);
/* The result may hold any byte, NUL included. */
bool percent_decode(struct buffer *out, struct slice text, bool plus_is_space);
