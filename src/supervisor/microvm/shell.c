#include "supervisor/microvm/shell.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/beneath.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/unix.h"
#include "contract/vm_call.h"
#include "supervisor/layers/stack.h"
#include "supervisor/namespace/redirect.h"
#include "supervisor/namespace/rootfs.h"

/* QEMU's heap and its translated code. */
#define EMULATOR_MB 192
/* For the shell's own file system, and for the parts that a VM is baked from. */
#define DISK_SPARE_MB(disk_mb) (128 + (disk_mb) / 16)

struct shell {
    struct stand_in stand_in;
    const struct shell_order *order;
};

static int attach(int tree, struct mount_attr attributes, const char *target, struct error *err)
{
    attributes.attr_set |= MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC;
    attributes.propagation = MS_PRIVATE;
    rmdir(target); /* a restored shell has it, unless it put something else there */
    if (tree < 0 || mkdir(target, 0755) < 0 ||
        mount_setattr(tree, "", AT_EMPTY_PATH, &attributes, sizeof attributes) < 0 ||
        move_mount(tree, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return fail_errno(err, "mount %s", target);
    return 0;
}

static int add_snapshot(const struct shell_order *order, int user_namespace_fd, struct error *err)
{
    _auto_close_ int tree =
        open_tree(AT_FDCWD, order->snapshot, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    const struct mount_attr read_only = {MOUNT_ATTR_RDONLY},
                            owned = {MOUNT_ATTR_IDMAP, .userns_fd = (uint64_t)user_namespace_fd};

    return attach(tree, order->plan.errand == VM_BAKE ? owned : read_only, "root" SHELL_SNAPSHOT,
                  err);
}

/* The template as a namespace sandbox would see it: a second root is assembled over the first, on
 * a disk that stays empty, and then moved aside. */
static int add_template(const char *template_root, struct rootfs_parts parts, struct error *err)
{
    _auto_close_ int context = fsopen("tmpfs", FSOPEN_CLOEXEC), scratch = -1;

    if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0 ||
        (scratch = fsmount(context, FSMOUNT_CLOEXEC, 0)) < 0 ||
        mkdirat(scratch, IMAGE_SECRET_FOLDER, 0700) < 0)
        return fail_errno(err, "make a tmpfs");
    parts.template_root = template_root;
    parts.disk_mount_fd = scratch;
    if (rootfs_assemble(&parts, err) < 0)
        return err->code;

    _auto_close_ int tree = open_tree(AT_FDCWD, "root", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (umount2("root", MNT_DETACH) < 0)
        return fail_errno(err, "move the template aside");
    return attach(tree, (struct mount_attr){MOUNT_ATTR_RDONLY}, "root" SHELL_TEMPLATE, err);
}

static int add_kvm(struct error *err)
{
    struct stat kvm;

    if (stat("/dev/kvm", &kvm) < 0)
        return fail(err, -EIO, "this host has no /dev/kvm (--vm-accel tcg emulates)");
    if (mknod("root/dev/kvm", S_IFCHR, kvm.st_rdev) < 0 || chmod("root/dev/kvm", 0666) < 0)
        return fail_errno(err, "create /dev/kvm");
    return 0;
}

/* A restored shell's tree is a tenant's, so nothing that is there already is followed. */
static int write_plan(const struct vm_plan *plan, struct error *err)
{
    unlink("root" SHELL_PLAN);
    _auto_close_ int fd = open("root" SHELL_PLAN, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);

    if (fd < 0 || write(fd, plan, sizeof *plan) != sizeof *plan)
        return fail_errno(err, "write the VM's plan");
    return 0;
}

static int furnish(const struct stand_in *self, const struct rootfs_parts *parts, struct error *err)
{
    const struct shell_order *order = ((const struct shell *)self)->order;

    if (symlinkat(order->template_root, parts->disk_mount_fd, SHELL_TEMPLATE_LINK) < 0)
        return fail_errno(err, "note the VM's template");
    if (write_plan(&order->plan, err) < 0 ||
        add_snapshot(order, parts->user_namespace_fd, err) < 0 ||
        (order->plan.accel == VM_ACCEL_KVM && add_kvm(err) < 0))
        return err->code;
    return order->plan.errand == VM_BAKE ? add_template(order->template_root, *parts, err) : 0;
}

/* The machine may be twice as large as the VM, and its disk may have to hold its memory. */
struct sandbox_size shell_size(const struct sandbox_size *vm)
{
    uint32_t ram_mb =
        vm->memory_mb + VM_SYSTEM_MB(MAX(2 * vm->memory_mb, SANDBOX_DEFAULT_MEMORY_MB));
    uint32_t disk_mb = vm->disk_mb + ram_mb;

    return (struct sandbox_size){vm->cpu, ram_mb + EMULATOR_MB, disk_mb + DISK_SPARE_MB(disk_mb)};
}

int shell_build(const struct site *site, struct shell_order *order, struct launched *launched,
                int *ret_line, struct error *err)
{
    _auto_free_ char *tools = stack_locate(site->instance, VM_TOOLS_TEMPLATE);
    _auto_free_ char *path = instance_monitor_socket(site->instance, order->id);
    _auto_close_ int home = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    _auto_close_ int listener = unix_listen(path, SOCK_STREAM, UID_GATEWAY);

    *ret_line = listener < 0 ? listener : unix_connect(path, SOCK_STREAM);
    if (*ret_line < 0)
        return fail_code(err, *ret_line, "listen on %s", path);
    if (!tools)
        return fail(err, -EIO, "the tools tree has gone from the cache");

    const struct shell shell = {{MONITOR_PROGRAM, listener, furnish}, order};
    const struct launch_order launch = {
        .id = order->id,
        .size = shell_size(&order->plan.size),
        .template_root = tools,
        .zygote_socket = -1,
        .stand_in = &shell.stand_in,
        .fill_disk = order->fill_disk,
        .files = order->files,
    };
    order->plan.filter = site->filter;
    redirect_compile(true, &order->plan.redirect);
    int r = sandbox_launch(site, &launch, launched, err);
    return setns(home, CLONE_NEWNS) < 0 ? fail_errno(err, "return from the shell") : r;
}

int shell_start(int line, struct error *err)
{
    const struct vm_call start = {VM_CALL_START};

    unix_send(line, &start, sizeof start, NULL, 0);
    return vm_call_await_answer(line, NO_DEADLINE, err); /* a worker has an alarm */
}

/* A shell can make no devices, and neither a FIFO nor a lease can keep this waiting. */
static int open_in_shell(int disk_mount_fd, const char *path)
{
    struct open_how how = {.flags = O_RDONLY | O_NONBLOCK,
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    return open_resolved(disk_mount_fd, path, how);
}

void shell_read_report(int disk_mount_fd, struct vm_report *ret_report)
{
    _auto_close_ int fd = open_in_shell(disk_mount_fd, ROOTFS_UPPER SHELL_REPORT);

    if (fd < 0 || pread(fd, ret_report, sizeof *ret_report, 0) != sizeof *ret_report)
        *ret_report = (struct vm_report){0};
}

/* A copy, so that nothing keeps the disk from being erased. */
int shell_read_changes(int disk_mount_fd, int *ret_fd, struct error *err)
{
    _auto_close_ int list = open_in_shell(disk_mount_fd, ROOTFS_UPPER SHELL_CHANGES);
    _auto_close_ int copy = memfd_create("changes", MFD_CLOEXEC);

    if (list < 0 || copy < 0 || sendfile(copy, list, NULL, CHANGES_MAX_BYTES) < 0)
        return fail_errno(err, "read the VM's list of changed files");
    *ret_fd = take_fd(&copy);
    return 0;
}
