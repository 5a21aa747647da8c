#include "daemon/files/range.h"

#include <sys/param.h>

int byte_range_parse(struct slice header, int64_t size, struct byte_range *ret_range)
{
    int64_t first = 0, last = INT64_MAX, suffix;
    struct slice before;

    *ret_range = (struct byte_range){0, size};
    if (!slice_take_prefix(&header, "bytes=") || !slice_take_until(&header, '-', &before))
        return 200;

    if (before.len == 0) {
        if (!slice_to_int(header, 0, INT64_MAX, &suffix))
            return 200;
        first = size - MIN(suffix, size);
    } else if (!slice_to_int(before, 0, INT64_MAX, &first) ||
               (header.len > 0 && !slice_to_int(header, first, INT64_MAX, &last))) {
        return 200;
    }

    if (first >= size)
        return 416;
    *ret_range = (struct byte_range){first, MIN(last, size - 1) - first + 1};
    return 206;
}
