#include "supervisor/namespace/rootfs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "contract/guest.h"
#include "supervisor/layers/stack.h"

#define UPPER "disk/" ROOTFS_UPPER
#define WORK "disk/" IMAGE_SECRET_FOLDER "/work"
#define INERT (MS_NOSUID | MS_NODEV | MS_NOEXEC)
#define PTYS_MAX 128
#define TTY_GID 5

int rootfs_prepare_stage(const char *stage, struct error *err)
{
    static const char *const folders[] = {"lower", "disk", "root", "empty", "layers"};

    for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
        _auto_free_ char *path = xasprintf("%s/%s", stage, folders[i]);
        if (directory_make(path, 0555, err) < 0)
            return err->code;
    }
    return 0;
}

static int mount_new(const char *type, const char *target, unsigned long flags, const char *options,
                     struct error *err)
{
    if (mount(type, target, type, flags, options) < 0)
        return fail_errno(err, "mount %s on %s", type, target);
    return 0;
}

/* `user_namespace_fd`, unless it is -1, makes that namespace's users own the files. */
static int bind_read_only(const char *source, const char *target, int user_namespace_fd,
                          struct error *err)
{
    struct mount_attr attributes = {
        .attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
        .propagation = MS_PRIVATE,
    };
    if (user_namespace_fd >= 0) {
        attributes.attr_set |= MOUNT_ATTR_IDMAP;
        attributes.userns_fd = (uint64_t)user_namespace_fd;
    }

    _auto_close_ int tree = open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (tree < 0 || mount_setattr(tree, "", AT_EMPTY_PATH, &attributes, sizeof attributes) < 0 ||
        move_mount(tree, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return fail_errno(err, "mount %s on %s", source, target);
    return 0;
}

/* `stage` is the way there from the current folder. */
static int mount_layers(const char *stage, const char *lower_dirs, struct error *err)
{
    /* "volatile" drops every sync, and "redirect_dir" lets the template's folders be renamed. */
    _auto_free_ char *options =
        xasprintf("lowerdir=%s,upperdir=%s" UPPER ",workdir=%s" WORK
                  ",volatile,redirect_dir=on,metacopy=off,index=off,xino=auto",
                  lower_dirs, stage, stage);
    _auto_free_ char *target = xasprintf("%sroot", stage);

    return mount_new("overlay", target, MS_NODEV, options, err);
}

/* One id-mapped mount of the whole store serves all the layers. */
static int mount_stack(const struct rootfs_parts *parts, struct error *err)
{
    struct stack stack;

    if (stack_read(parts->template_root, &stack, err) < 0)
        return err->code;
    _auto_free_ char *store = xasprintf("%s/../..", stack.folder);
    _auto_free_ char *folder = xasprintf("layers/templates/%s", basename(stack.folder));
    _auto_free_ char *lower_dirs = stack_lower_dirs(&stack, "../../../lower");

    if (bind_read_only(store, "layers", parts->user_namespace_fd, err) < 0 ||
        (stack.base[0] && bind_read_only(stack.base, "lower", parts->user_namespace_fd, err) < 0))
        return err->code;
    if (chdir(folder) < 0)
        return fail_errno(err, "enter %s", folder);
    if (mount_layers("../../../", lower_dirs, err) < 0)
        return err->code;
    return chdir("../../..") < 0 ? fail_errno(err, "return to the stage") : 0;
}

static int mount_overlay(const struct rootfs_parts *parts, struct error *err)
{
    if (move_mount(parts->disk_mount_fd, "", AT_FDCWD, "disk", MOVE_MOUNT_F_EMPTY_PATH) < 0 ||
        mkdir(WORK, 0700) < 0 || (mkdir(UPPER, 0755) < 0 && errno != EEXIST) ||
        symlink(parts->template_root, "disk/" ROOTFS_TEMPLATE_LINK) < 0 ||
        chown(UPPER, parts->root_uid, parts->root_uid) < 0)
        return fail_errno(err, "lay out the disk");

    if (stack_is_layered(parts->template_root))
        return mount_stack(parts, err);
    return bind_read_only(parts->template_root, "lower", parts->user_namespace_fd, err)
               ?: mount_layers("", "lower", err);
}

static int mount_devices(uid_t owner, struct error *err)
{
    static const struct {
        const char *path;
        unsigned major, minor;
    } nodes[] = {
        {"root/dev/null", 1, 3},   {"root/dev/zero", 1, 5},    {"root/dev/full", 1, 7},
        {"root/dev/random", 1, 8}, {"root/dev/urandom", 1, 9}, {"root/dev/tty", 5, 0},
    };
    static const char *const links[][2] = {
        {"root/dev/fd", "/proc/self/fd"},       {"root/dev/stdin", "/proc/self/fd/0"},
        {"root/dev/stdout", "/proc/self/fd/1"}, {"root/dev/stderr", "/proc/self/fd/2"},
        {"root/dev/ptmx", "pts/ptmx"},
    };
    _auto_free_ char *options =
        xasprintf("mode=755,size=64k,nr_inodes=64,uid=%u,gid=%u", owner, owner);

    if (mount_new("tmpfs", "root/dev", MS_NOSUID | MS_NOEXEC, options, err) < 0)
        return err->code;
    for (size_t i = 0; i < ARRAY_SIZE(nodes); i++)
        if (mknod(nodes[i].path, S_IFCHR, makedev(nodes[i].major, nodes[i].minor)) < 0 ||
            chmod(nodes[i].path, 0666) < 0 || chown(nodes[i].path, owner, owner) < 0)
            return fail_errno(err, "create %s", nodes[i].path);
    for (size_t i = 0; i < ARRAY_SIZE(links); i++)
        if (symlink(links[i][1], links[i][0]) < 0)
            return fail_errno(err, "create %s", links[i][0]);
    return 0;
}

/* Shared memory counts against the memory limit, so it needs no size of its own. */
static int mount_shm(uid_t owner, struct error *err)
{
    _auto_free_ char *options = xasprintf("mode=1777,uid=%u,gid=%u", owner, owner);

    if (directory_make("root/dev/shm", 0755, err) < 0)
        return err->code;
    return mount_new("tmpfs", "root/dev/shm", MS_NOSUID | MS_NODEV, options, err);
}

int rootfs_add_terminals(struct error *err)
{
    _auto_free_ char *options = xasprintf("ptmxmode=666,mode=620,gid=%d,max=%d", TTY_GID, PTYS_MAX);

    if (directory_make("root/dev/pts", 0755, err) < 0)
        return err->code;
    return mount_new("devpts", "root/dev/pts", MS_NOSUID | MS_NOEXEC, options, err);
}

static int write_cpu_range(const char *name, long count, struct error *err)
{
    _auto_free_ char *path = xasprintf("root/sys/devices/system/cpu/%s", name);
    _auto_free_ char *range = count > 1 ? xasprintf("0-%ld\n", count - 1) : xstrdup("0\n");

    return file_replace(path, slice_of(range), 0444, false, err);
}

/* Not the host's sysfs: only the files from which libraries learn how many CPUs to use. */
static int mount_sys(uint32_t cpu, struct error *err)
{
    long possible = sysconf(_SC_NPROCESSORS_CONF);

    if (mount_new("tmpfs", "root/sys", INERT, "mode=555,size=64k", err) < 0 ||
        directory_make("root/sys/devices/system/cpu", 0755, err) < 0 ||
        write_cpu_range("online", cpu, err) < 0 || write_cpu_range("present", possible, err) < 0 ||
        write_cpu_range("possible", possible, err) < 0)
        return err->code;
    return mount_new("tmpfs", "root/sys", MS_REMOUNT | MS_BIND | MS_RDONLY | INERT, NULL, err);
}

/* A sandbox cannot rename its own mount points, but one that it passed a descriptor to can. So in a
 * restored tree they may be links, which would lead into the host. Nobody else has this tree yet.
 */
static int check_mount_points(struct error *err)
{
    static const char *const places[] = {"/dev", "/proc", "/sys", GUEST_TOOLS};

    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        _auto_free_ char *path = xasprintf("root%s", places[i]);
        struct stat place;

        if (lstat(path, &place) < 0 || !S_ISDIR(place.st_mode))
            return fail(err, -ENOTDIR, "its %s is not a folder", places[i]);
    }
    return 0;
}

int rootfs_assemble(const struct rootfs_parts *parts, struct error *err)
{
    if (mount_overlay(parts, err) < 0 || check_mount_points(err) < 0 ||
        mount_devices(parts->root_uid, err) < 0 || mount_shm(parts->root_uid, err) < 0 ||
        mount_sys(parts->cpu, err) < 0)
        return err->code;
    return bind_read_only("tools", "root" GUEST_TOOLS, -1, err);
}

int rootfs_assemble_for_zygote(const char *template_root, struct error *err)
{
    if (stack_reveal(template_root, err) < 0 ||
        bind_read_only(template_root, "root", -1, err) < 0 || mount_devices(0, err) < 0)
        return err->code;
    return bind_read_only("tools", "root" GUEST_TOOLS, -1, err);
}

/* Files that tell of the host or of other sandboxes. Those that a kernel lacks are passed over. */
static int mask_proc(struct error *err)
{
    static const char *const hidden[] = {
        "acpi",          "asound",     "bus",      "cgroups",       "cmdline", "config.gz",
        "diskstats",     "driver",     "fs",       "interrupts",    "iomem",   "ioports",
        "irq",           "kallsyms",   "kcore",    "key-users",     "keys",    "latency_stats",
        "modules",       "partitions", "pressure", "sched_debug",   "scsi",    "swaps",
        "sysrq-trigger", "timer_list", "mtrr",     "dynamic_debug",
    };

    for (size_t i = 0; i < ARRAY_SIZE(hidden); i++) {
        _auto_free_ char *path = xasprintf("root/proc/%s", hidden[i]);
        struct stat file;

        if (stat(path, &file) < 0 && errno == ENOENT)
            continue;
        if (mount(S_ISDIR(file.st_mode) ? "empty" : "root/dev/null", path, NULL, MS_BIND, NULL) < 0)
            return fail_errno(err, "mask %s", path);
    }
    return bind_read_only("root/proc/sys", "root/proc/sys", -1, err);
}

int rootfs_enter(struct error *err)
{
    /* The zygote shares the host's pid namespace, and should see none of its processes. */
    const char *options = getpid() == 1 ? NULL : "hidepid=invisible";

    if (mount_new("proc", "root/proc", INERT, options, err) < 0 || mask_proc(err) < 0)
        return err->code;
    if (chdir("root") < 0 || syscall(SYS_pivot_root, ".", ".") < 0 ||
        umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
        return fail_errno(err, "enter the new root");
    return 0;
}
