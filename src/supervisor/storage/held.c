#include "supervisor/storage/held.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/log.h"

#define RELEASE_WAIT_MS 3000 /* for a sandbox that has just ended to let go */
#define DISK_WAIT_MS 25000   /* for a copy of an unmounted one, or an unmount, to finish */
#define RETRY_MS 5
#define SECTORS_WRITTEN_FIELD 7 /* of /sys/block/NAME/stat */

static const char *const mount_flags[] = {"noinit_itable", NULL};

int64_t loop_sectors_written(const struct loop *loop)
{
    _auto_free_ char *path = xasprintf("/sys/block/%s/stat", basename(loop->path));
    struct slice field = {0};
    struct error ignored;
    char text[512] = "";
    int64_t sectors;

    file_read_text(AT_FDCWD, path, text, sizeof text, &ignored);
    struct slice rest = slice_of(text);
    for (int i = 0; i < SECTORS_WRITTEN_FIELD; i++) {
        rest = slice_trim(rest);
        slice_take_field(&rest, ' ', &field);
    }
    return slice_to_int(field, 0, INT64_MAX, &sectors) ? sectors : -1;
}

void held_close(struct held *image)
{
    loop_close(&image->loop);
    close_fd(&image->fd);
}

int held_open(const char *path, bool alone, struct held *image, struct error *err)
{
    for (int64_t deadline = deadline_in(alone ? RELEASE_WAIT_MS : DISK_WAIT_MS);;
         clock_sleep_ms(RETRY_MS)) {
        held_close(image);
        if ((image->fd = open(path, O_RDWR | O_CLOEXEC)) < 0)
            return fail_errno(err, "open the workspace's image");

        bool have = flock(image->fd, LOCK_EX | LOCK_NB) == 0 ||
                    (!alone && image_find_loop(image->fd, &image->loop, err) == 0);
        /* It may have been replaced or deleted since the open. */
        if (have && fstat(image->fd, &image->file) == 0 && image->file.st_nlink > 0)
            return 0;
        if (clock_now_ms() > deadline)
            return fail(err, -EBUSY, "the workspace is in use");
    }
}

int image_check_space(int fd, off_t wanted, int64_t reserve_mb, struct error *err)
{
    struct statvfs host;

    if (fstatvfs(fd, &host) < 0)
        return fail_errno(err, "look at the host's disk");
    if (wanted > 0 && (off_t)(host.f_bavail * host.f_frsize) - wanted < reserve_mb * (off_t)MIB)
        return fail(err, -ENOSPC, "the host's disk has no room for another %lld MB",
                    (long long)(wanted / (off_t)MIB));
    return 0;
}

int image_allocate(int fd, off_t size, int64_t reserve_mb, struct error *err)
{
    struct stat file;

    if (fstat(fd, &file) < 0)
        return fail_errno(err, "look at the workspace's image");
    off_t missing = size - file.st_blocks * S_BLKSIZE;
    if (missing <= 0 && size <= file.st_size)
        return 0;
    if (image_check_space(fd, missing, reserve_mb, err) < 0)
        return err->code;
    return fallocate(fd, 0, 0, size) < 0 ? fail_errno(err, "allocate the workspace") : 0;
}

int held_mount(struct held *image, int *ret_mount_fd, struct error *err)
{
    if (image->loop.fd < 0 && image_attach(image->fd, true, &image->loop, err) < 0)
        return err->code;

    /* EBUSY: the last user's file system is still on its way out. */
    int64_t deadline = deadline_in(DISK_WAIT_MS);
    while (image_mount(&image->loop, mount_flags, true, ret_mount_fd, err) < 0) {
        if (err->code != -EBUSY)
            return fail(err, -EUCLEAN, "the workspace's image is damaged: %s", err->message);
        if (clock_now_ms() > deadline)
            return err->code;
        clock_sleep_ms(RETRY_MS);
    }
    return 0;
}

int workspace_open_root(int mount_fd, struct error *err)
{
    int fd = openat(mount_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? fail_errno(err, "open the workspace") : fd;
}

int image_publish(int fd, const char *draft, const char *path, struct error *err)
{
    if (fsync(fd) < 0 || rename(draft, path) < 0)
        return fail_errno(err, "store the workspace's image");
    return file_sync_parent(path, err);
}

void image_remove_draft(char **draft)
{
    unlink(*draft);
    free_pointee(draft);
}

char *image_clear_draft(const char *path)
{
    char *draft = xasprintf("%s" DRAFT_SUFFIX, path);

    unlink(draft);
    return draft;
}

/* A frozen file system outlives whoever froze it, and its writers cannot even be killed. So the
 * thaw falls to a child, which waits for the returned descriptor to close, however that happens. */
static int start_thawer(int root, pid_t *ret_pid, struct error *err)
{
    int ends[2];
    char never;

    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "make a pipe");
    _auto_close_ int read_end = ends[0], write_end = ends[1];

    if ((*ret_pid = fork()) == 0) {
        setsid();
        close(write_end);
        _exit(read(read_end, &never, 1) < 0 || ioctl(root, FITHAW, 0) < 0);
    }
    return *ret_pid < 0 ? fail_errno(err, "start a process") : take_fd(&write_end);
}

int held_copy_frozen(struct held *source, int target_fd, struct error *err)
{
    _auto_close_ int mount_fd = -1;
    pid_t thawer = 0;

    if (held_mount(source, &mount_fd, err) < 0)
        return err->code;
    _auto_close_ int root = workspace_open_root(mount_fd, err);
    if (root < 0)
        return root;

    /* Copies take turns. So if it is frozen already, one of them died and we finish its turn. */
    flock(root, LOCK_EX);
    int trigger = start_thawer(root, &thawer, err);
    if (trigger < 0)
        return trigger;
    int r = ioctl(root, FIFREEZE, 0) < 0 && errno != EBUSY ? fail_errno(err, "freeze the workspace")
                                                           : image_copy(source->fd, target_fd, err);
    source->sectors_when_frozen = loop_sectors_written(&source->loop);
    close(trigger);
    waitpid(thawer, NULL, 0);
    return r;
}

void workspace_thaw_if_abandoned(int mount_fd)
{
    struct error ignored;
    _auto_close_ int root = workspace_open_root(mount_fd, &ignored);

    if (root >= 0 && flock(root, LOCK_EX | LOCK_NB) == 0 && ioctl(root, FITHAW, 0) == 0)
        log_warning("thawed a workspace that a copy had left frozen");
}

int image_allocate_like(int source_fd, int fd, int64_t reserve_mb, struct error *err)
{
    for (off_t hole = 0, data; (data = lseek(source_fd, hole, SEEK_DATA)) >= 0;) {
        hole = lseek(source_fd, data, SEEK_HOLE);
        if (image_check_space(fd, hole - data, reserve_mb, err) < 0)
            return err->code;
        if (fallocate(fd, 0, data, hole - data) < 0)
            return fail_errno(err, "allocate the copy");
    }
    return 0;
}

int image_take_copy(int source_fd, const struct voucher *voucher, int fd, int64_t reserve_mb,
                    struct error *err)
{
    struct stat source;

    if (fstat(source_fd, &source) < 0 || !S_ISREG(source.st_mode))
        return fail(err, -EBADF, "the image to copy is not a regular file");
    if (ftruncate(fd, source.st_size) < 0)
        return fail_errno(err, "size the copy");
    if (image_allocate_like(source_fd, fd, reserve_mb, err) < 0 ||
        image_copy(source_fd, fd, err) < 0)
        return err->code;
    return voucher ? voucher_check(voucher, fd, err) : 0;
}
