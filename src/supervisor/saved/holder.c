#include "supervisor/saved/holder.h"

#include <poll.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "supervisor/namespace/rootfs.h"

#define PATIENCE_MS 120000
#define CHECK_MS 50

enum {
    KEPT_FOLDER,
    KEPT_FILE,
    KEPT_SUPERVISOR,
    KEPT_COUNT
};

static bool is_unwanted(void)
{
    struct stat file;

    return fd_wait(KEPT_SUPERVISOR, POLLIN, deadline_in(CHECK_MS)) >= 0 ||
           (fstat(KEPT_FILE, &file) == 0 && file.st_nlink == 0);
}

void holder_start(const struct saved_image *image)
{
    _auto_close_ int supervisor = pidfd_open(getppid(), 0);
    int kept[KEPT_COUNT] = {image->folder, image->file, supervisor};

    if (supervisor < 0 || fork() != 0)
        return;
    if (fd_arrange(kept, KEPT_COUNT) < 0)
        _exit(1);
    for (int64_t end = deadline_in(PATIENCE_MS); !is_unwanted();)
        if (clock_now_ms() > end)
            _exit(0);

    /* What is deleted before the unmount is never written. Without a manifest, none will open it.
     */
    if (fchdir(KEPT_FOLDER) == 0)
        execlp("rm", "rm", "-rf", "manifest", SAVED_MEMORY, basename(ROOTFS_UPPER), NULL);
    _exit(1);
}
