#include "supervisor/saved/holder.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"

#define PATIENCE_MS 120000
#define CHECK_MS 50
/* From <linux/ext4.h>, which is new in Linux 6.4. */
#define EXT4_IOC_SHUTDOWN _IOR('X', 125, uint32_t)
#define EXT4_GOING_FLAGS_NOLOGFLUSH 2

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
    _exit(ioctl(KEPT_FOLDER, EXT4_IOC_SHUTDOWN, &(uint32_t){EXT4_GOING_FLAGS_NOLOGFLUSH}) < 0);
}
