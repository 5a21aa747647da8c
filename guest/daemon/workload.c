#include "daemon/workload.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "contract/guest.h"

/* ext4 refuses writes a little before its last block is taken. */
#define DISK_FULL_BELOW (2 * MIB)

/* After a restore our memory belongs to the host's user namespace, and so do the files in /proc of
 * a child that still borrows it. */
static atomic_bool scores_from_outside;

static int set_oom_score(const char *path)
{
    _auto_close_ int score = open(path, O_WRONLY | O_CLOEXEC);
    return score < 0 || write(score, WORKLOAD_OOM_SCORE, strlen(WORKLOAD_OOM_SCORE)) < 0 ? -errno
                                                                                         : 0;
}

void workload_confirm(pid_t pid)
{
    _auto_free_ char *path = scores_from_outside ? xasprintf("/proc/%d/oom_score_adj", pid) : NULL;

    if (path)
        set_oom_score(path);
}

int workload_join(void)
{
    int r = set_oom_score("/proc/self/oom_score_adj");
    if (r == -EACCES)
        scores_from_outside = true;
    else if (r < 0)
        return r;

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
