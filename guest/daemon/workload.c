#include "daemon/workload.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "supervisor/guest_contract.h"

/* ext4 refuses writes a little before its last block is taken. */
#define DISK_FULL_BELOW (2 * MIB)

int workload_join(void)
{
    _auto_close_ int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (score < 0 || write(score, WORKLOAD_OOM_SCORE, strlen(WORKLOAD_OOM_SCORE)) < 0)
        return -errno;

    for (int fd = GUEST_FD_JOIN_FIRST; fd <= GUEST_FD_JOIN_LAST; fd++)
        if (write(fd, "0", 1) < 0)
            return -errno;
    return 0;
}

int64_t workload_oom_kills(void)
{
    static const char label[] = "oom_kill ";
    char text[512] = "";

    if (pread(GUEST_FD_MEMORY_EVENTS, text, sizeof text - 1, 0) < 0)
        return 0;
    const char *line = strstr(text, label);
    return line ? strtoll(line + strlen(label), NULL, 10) : 0;
}

bool workload_disk_is_full(void)
{
    struct statvfs disk;

    return statvfs("/", &disk) == 0 && disk.f_bavail * disk.f_frsize < DISK_FULL_BELOW;
}
