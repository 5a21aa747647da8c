#include "vm/share/mount.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mount.h>

#include "base/fd.h"
#include "base/thread.h"
#include "vm/share/operations.h"
#include "vm/share/remote.h"

struct share {
    struct share_remote remote;
    struct fuse *fuse;
};

static void share_free(struct share **share)
{
    if (!*share)
        return;
    if ((*share)->fuse)
        fuse_destroy((*share)->fuse);
    for (struct share_file *file = LIST_FIRST(&(*share)->remote.open_files), *next; file;
         file = next) {
        next = LIST_NEXT(file, link);
        free(file);
    }
    close_fd(&(*share)->remote.stream);
    free(*share);
}

static void *serve_kernel(void *argument)
{
    _cleanup_(share_free) struct share *share = argument;

    fuse_loop(share->fuse);
    return NULL;
}

static int mount_device(int device, bool read_only, int *ret_mount_fd, struct error *err)
{
    _auto_free_ char *number = xasprintf("%d", device), *most = xasprintf("%u", SHARE_DATA_MAX);
    const char *const options[][2] = {
        {"source", "workspace"}, {"fd", number},    {"max_read", most}, {"rootmode", "40000"},
        {"user_id", "0"},        {"group_id", "0"}, {"allow_other"},    {"default_permissions"},
    };
    _auto_close_ int context = fsopen("fuse", FSOPEN_CLOEXEC);
    int r = context;

    for (size_t i = 0; r >= 0 && i < ARRAY_SIZE(options); i++)
        r = fsconfig(context, options[i][1] ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG,
                     options[i][0], options[i][1], 0);
    if (r >= 0)
        r = fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0);
    if (r >= 0)
        r = fsmount(context, FSMOUNT_CLOEXEC,
                    MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | (read_only ? MOUNT_ATTR_RDONLY : 0));
    if (r < 0)
        return fail_errno(err, "mount a FUSE file system");
    *ret_mount_fd = r;
    return 0;
}

int share_mount(struct share_dialer dialer, bool read_only, int *ret_mount_fd, struct error *err)
{
    _cleanup_(share_free) struct share *share = xcalloc(1, sizeof *share);
    _auto_close_ int device = open("/dev/fuse", O_RDWR | O_CLOEXEC), mount = -1;
    _cleanup_(fuse_opt_free_args) struct fuse_args arguments =
        FUSE_ARGS_INIT(1, (char *[]){"areia"});

    share->remote.dialer = dialer;
    share->remote.stream = -1;
    if (device < 0)
        return fail_errno(err, "open /dev/fuse");
    if (mount_device(device, read_only, &mount, err) < 0)
        return err->code;

    /* This form of mount point hands libfuse a device that is mounted already. */
    _auto_free_ char *mounted = xasprintf("/dev/fd/%d", device);
    share->fuse = fuse_new(&arguments, &share_operations, sizeof share_operations, &share->remote);
    if (!share->fuse || fuse_mount(share->fuse, mounted) != 0)
        return fail(err, -EIO, "libfuse did not start");
    take_fd(&device);

    int r = thread_start(serve_kernel, share, NULL);
    if (r < 0)
        return fail_code(err, r, "start a thread");
    share = NULL;
    *ret_mount_fd = take_fd(&mount);
    return 0;
}
