/* The Range header of RFC 9110, for one range of bytes. */
#pragma once

#include "base/slice.h"

struct byte_range {
    int64_t offset, count;
};

/* Returns the status to answer with: 206, 416, or 200 for a header that is absent, malformed or
 * asks for several ranges. With 200 the range is the whole file. */
int byte_range_parse(struct slice header, int64_t size, struct byte_range *ret_range);
