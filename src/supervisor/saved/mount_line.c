#include "supervisor/saved/mount_line.h"

#include <sys/sysmacros.h>

/* The kernel writes a space, a tab, a line feed or a backslash as a backslash and three octal
 * digits. */
static bool unescape(struct slice text, char target[static PATH_MAX])
{
    size_t length = 0;

    for (struct slice taken; slice_take(&text, 1, &taken); length++) {
        int byte = (unsigned char)*taken.ptr;

        if (byte == '\\' && slice_take(&text, 3, &taken))
            byte = (taken.ptr[0] & 3) << 6 | (taken.ptr[1] & 7) << 3 | (taken.ptr[2] & 7);
        if (byte == 0 || length == PATH_MAX - 1)
            return false;
        target[length] = (char)byte;
    }
    target[length] = '\0';
    return true;
}

static bool take_number(struct slice *line, char separator, int64_t *ret_number)
{
    struct slice field;
    return slice_take_until(line, separator, &field) && slice_to_int(field, 0, INT_MAX, ret_number);
}

bool mount_line_parse(struct slice line, struct mount_line *ret_mount)
{
    int64_t id, parent, major, minor;
    struct slice field;

    if (!take_number(&line, ' ', &id) || !take_number(&line, ' ', &parent) ||
        !take_number(&line, ':', &major) || !take_number(&line, ' ', &minor) ||
        !slice_take_until(&line, ' ', &ret_mount->root) || !slice_take_until(&line, ' ', &field) ||
        !unescape(field, ret_mount->point))
        return false;
    ret_mount->id = (int)id;
    ret_mount->device = makedev(major, minor);

    while (slice_take_until(&line, ' ', &field))
        if (slice_is(field, "-"))
            return slice_take_field(&line, ' ', &ret_mount->type);
    return false;
}
