#include "contract/unpacker.h"

#include <string.h>
#include <sys/mman.h>

#include "base/slice.h"

bool layer_keeps_xattr(const char *name)
{
    return strcmp(name, "security.capability") == 0 ||
           (slice_starts_with(slice_of(name), "user.") &&
            !slice_starts_with(slice_of(name), "user.overlay."));
}

struct unpacker_report *unpacker_map_report(int fd)
{
    void *report =
        mmap(NULL, sizeof(struct unpacker_report), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return report == MAP_FAILED ? NULL : report;
}
