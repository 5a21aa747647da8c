#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "supervisor/storage/image.h"
#include "vm/init/init.h"

static int mount_at(const char *source, const char *target, const char *type, unsigned long flags,
                    const char *options, struct error *err)
{
    if (directory_make(target, 0755, err) < 0)
        return err->code;
    return mount(source, target, type, flags, options) < 0 ? fail_errno(err, "mount %s", target)
                                                           : 0;
}

/* pivot_root() refuses to leave the initramfs itself, but not a bind mount of it. */
static int mount_basics(struct error *err)
{
    if (mount_at("/", "/bound", NULL, MS_BIND, NULL, err) < 0)
        return err->code;
    if (chdir("/bound") < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0)
        return fail_errno(err, "leave the initramfs");
    return mount_at("dev", "/dev", "devtmpfs", 0, NULL, err)
               ?: mount_at("proc", "/proc", "proc", 0, NULL, err)
               ?: mount_at("sys", "/sys", "sysfs", 0, NULL, err)
               ?: mount_at("cgroup", "/sys/fs/cgroup", "cgroup2", 0, NULL, err);
}

static int load_modules(struct error *err)
{
    _cleanup_(globfree) glob_t modules = {0};

    glob("/modules/*", 0, NULL, &modules);
    for (size_t i = 0; i < modules.gl_pathc; i++) {
        _auto_close_ int fd = open(modules.gl_pathv[i], O_RDONLY | O_CLOEXEC);

        /* ENODEV is from one that is for a CPU feature which we lack. */
        if (syscall(SYS_finit_module, fd, "", 0) < 0 && errno != ENODEV)
            return fail_errno(err, "load %s", modules.gl_pathv[i]);
        unlink(modules.gl_pathv[i]);
    }
    return 0;
}

/* Waits for the device whose attribute, one of those that `pattern` finds, holds `label`. The
 * monitor has the deadline. */
static char *await_device(const char *pattern, const char *label)
{
    for (;; clock_sleep_ms(2)) {
        _cleanup_(globfree) glob_t found = {0};

        glob(pattern, 0, NULL, &found);
        for (size_t i = 0; i < found.gl_pathc; i++) {
            char text[32], *path = found.gl_pathv[i];
            struct error ignored;

            if (file_read_text(AT_FDCWD, path, text, sizeof text, &ignored) < 0 ||
                !slice_is(slice_trim(slice_of(text)), label))
                continue;
            *strrchr(path, '/') = '\0';
            return xasprintf("/dev%s", strrchr(path, '/'));
        }
    }
}

int boot_open_link(int *ret_fd, struct error *err)
{
    if (mount_basics(err) < 0 || load_modules(err) < 0)
        return err->code;

    _auto_free_ char *port = await_device("/sys/class/virtio-ports/*/name", LINK_PORT_NAME);
    *ret_fd = open(port, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (*ret_fd < 0)
        return fail_errno(err, "open %s", port);
    /* It reads as ended until the driver has heard that the monitor is there. */
    while (fd_wait(*ret_fd, POLLOUT, NO_DEADLINE) & POLLHUP)
        clock_sleep_ms(2);
    return 0;
}

int boot_mount_disks(struct machine *machine, struct error *err)
{
    _auto_free_ char *template = await_device("/sys/block/*/serial", "template");
    _auto_free_ char *disk = await_device("/sys/block/*/serial", "disk");

    if (mount_at(template, TEMPLATE, "erofs", MS_RDONLY, NULL, err) < 0 ||
        mount_at(disk, DISK, "ext4", 0, "nobarrier,noinit_itable,discard", err) < 0)
        return err->code;
    machine->disk = open(DISK, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (machine->disk < 0 ||
        (mkdirat(machine->disk, IMAGE_SECRET_FOLDER, 0700) < 0 && errno != EEXIST))
        return fail_errno(err, "lay out the disk");
    shelf_clear_overlay();
    return 0;
}
