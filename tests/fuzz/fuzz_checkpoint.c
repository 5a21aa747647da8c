/* The text with a tenant's names in it that the supervisor reads around a checkpoint. */
#include <stdlib.h>
#include <string.h>

#include "supervisor/saved/complaint.h"
#include "supervisor/saved/mount_line.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct slice text = {(const char *)data, size};
    struct complaint complaint;
    struct mount_line mount;

    if (mount_line_parse(text, &mount) && strlen(mount.point) > size)
        abort();
    complaint_parse_criu(text, &complaint);
    for (const char *at = complaint.reason; *at; at++)
        if (*at < ' ' || *at > '~')
            abort();
    return 0;
}
