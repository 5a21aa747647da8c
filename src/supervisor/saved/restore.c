/* Our own code makes the cgroups, the disk, the outer mounts and the network, as for any sandbox.
 * CRIU makes the namespaces around them, and the processes. */
#include <errno.h>
#include <fcntl.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>

#include "base/fd.h"
#include "supervisor/microvm/saving.h"
#include "supervisor/namespace/network.h"
#include "supervisor/namespace/uids.h"
#include "supervisor/saved/files.h"
#include "supervisor/saved/memory_loan.h"
#include "supervisor/saved/outside.h"
#include "supervisor/saved/pages.h"
#include "supervisor/saved/parking.h"
#include "supervisor/saved/survey.h"

struct restoring {
    const struct saved_task *task;
    struct saved_image *image;
    struct launched *launched;
};

static int check_fit(const struct saved_task *task, const struct manifest *manifest,
                     struct error *err)
{
    const struct sandbox_spec *spec = task->spec;
    char pin[TEMPLATE_PIN_SIZE];

    if (spec->isolation != manifest->isolation || spec->size.cpu != manifest->cpu ||
        spec->size.memory_mb != manifest->memory_mb || spec->size.disk_mb != manifest->disk_mb)
        return fail(err, -EINVAL, "the state was saved with another size or isolation level");
    if (!manifest->has_memory && !(task->order->flags & SAVE_DISK_ONLY))
        return fail(err, -EINVAL, "the state was saved without its memory");
    if (saved_pin_template(manifest->template_root, pin, err) < 0)
        return err->code;
    if (strncmp(pin, manifest->template_pin, sizeof pin) != 0)
        return fail(err, -ESTALE, "the sandbox's template has been deleted and built again");
    return 0;
}

static int fill_disk(const struct launch_order *order, const struct rootfs_parts *parts,
                     struct error *err)
{
    const struct restoring *restoring = order->files;
    return outside_fill_disk(restoring->image, parts, err);
}

static int restore_disk(const struct restoring *restoring, struct error *err)
{
    const struct saved_task *task = restoring->task;
    const struct manifest *manifest = &restoring->image->manifest;
    const struct launch_order order = {
        .id = task->id,
        .size = task->spec->size,
        .template_root = manifest->template_root,
        .zygote_socket = -1,
        .fill_disk = fill_disk,
        .files = restoring,
    };

    if (sandbox_launch(task->site, &order, restoring->launched, err) < 0)
        return err->code;
    if (!manifest->has_metadata_key)
        return 0;
    return parking_give_key(restoring->launched->fds[LAUNCHED_FD_GUEST], manifest->metadata_key,
                            err);
}

/* See clone_guest() in namespace/launch.c for why the owner matters. */
static int check_owner(const struct launched *launched, struct error *err)
{
    _auto_free_ char *path = xasprintf("/proc/%d/ns/user", launched->guest_pid);
    _auto_close_ int users = open(path, O_RDONLY | O_CLOEXEC);
    uid_t owner;

    if (ioctl(users, NS_GET_OWNER_UID, &owner) < 0 || owner != launched->root_uid)
        return fail(err, -EPERM, "the sandbox does not own its user namespace");
    return 0;
}

static int set_up_namespaces(struct launched *launched, pid_t pid, struct error *err)
{
    int guest = launched->fds[LAUNCHED_FD_GUEST] = uids_open_process(launched->root_uid, pid);

    launched->guest_pid = pid;
    if (guest < 0)
        return fail(err, -EPERM, "the sandbox has not got its own uids");
    if (check_owner(launched, err) < 0)
        return err->code;
    if (setns(guest, CLONE_NEWNET) < 0)
        return fail_errno(err, "enter the sandbox's network");
    return network_set_up(launched->fds + LAUNCHED_FD_LISTENERS, err);
}

static bool is_exempt(const struct manifest *manifest, const struct process *process)
{
    for (size_t i = 0; i < manifest->exempt_count; i++)
        if (manifest->exempt[i] == process->inner_pid && process->inner_pid != process->pid)
            return true;
    return false;
}

/* All were born in the workload, so that it is charged for their memory. None has run yet. */
static int set_limits(const struct restoring *restoring, struct error *err)
{
    const struct saved_task *task = restoring->task;
    const struct cgroup *tree = &task->site->cgroups;
    const struct sandbox_size size = memory_loan_size(tree, task->id, task->spec->size);
    _auto_free_ struct process *all = NULL;
    size_t count = 0;

    if (processes_list(task, true, &all, &count, err) < 0)
        return err->code;
    for (size_t i = 0; i < count; i++)
        if (is_exempt(&restoring->image->manifest, &all[i]) &&
            cgroup_exempt(tree, task->id, all[i].pid, err) < 0)
            return err->code;
    return cgroup_set_limits(tree, task->id, &size, false, err);
}

static int at_stage(struct criu *criu, const char *stage, pid_t pid, struct error *err)
{
    const struct restoring *restoring = criu->context;

    return strcmp(stage, "setup-namespaces") == 0 ? set_up_namespaces(restoring->launched, pid, err)
                                                  : set_limits(restoring, err);
}

static int restore_memory(struct restoring *restoring, struct error *err)
{
    const struct saved_task *task = restoring->task;
    const struct site *site = task->site;
    struct launched *launched = restoring->launched;
    _auto_free_ char *witness = xasprintf("%s/%s", site->cgroups.path[CGROUP_PIDS], task->id);
    _auto_close_ int locker = -1;
    struct sandbox_size roomy = task->spec->size;
    struct cgroup_doors doors;
    struct criu criu;

    roomy.memory_mb += MEMORY_LOAN_MAX_MB + GUEST_MEMORY_MB;
    criu_prepare(&criu, task, "restore");
    criu_add(&criu, "--restore-detached");
    criu.reads_directly = pages_plan_reading(restoring->image);
    if (criu_install(task, err) < 0 ||
        cgroup_create(&site->cgroups, task->id, &roomy, &doors, err) < 0 ||
        cgroup_set_limits(&site->cgroups, task->id, &roomy, true, err) < 0 ||
        uids_claim(witness, &launched->root_uid, err) < 0 ||
        site_create_disk(site, task->id, roomy.disk_mb, &launched->fds[LAUNCHED_FD_DISK], err) <
            0 ||
        outside_provide(&criu, restoring->image, launched, err) < 0 ||
        parking_fill_locker(site, task->id, &locker, err) < 0)
        return err->code;

    criu.doors = &doors;
    criu.owner = launched->root_uid;
    criu.at_stage = at_stage;
    criu.context = restoring;
    if (criu_run(&criu, err) < 0)
        return fail_context(err, "restore its processes");

    bool is_fork = strcmp(task->id, restoring->image->manifest.sandbox_id) != 0;
    return parking_resume(launched->fds[LAUNCHED_FD_GUEST], locker, is_fork ? task->id : "", err);
}

int saved_restore(const struct saved_task *task, struct launched *launched, struct error *err)
{
    struct saved_image image = {0};
    struct restoring restoring = {task, &image, launched};

    if (saved_image_open(task->site->instance, task->order, &image, err) < 0 ||
        check_fit(task, &image.manifest, err) < 0)
        return err->code;
    if (task->spec->isolation == ISOLATION_MICROVM)
        return vm_restore(task, &image, launched, err);
    return task->order->flags & SAVE_DISK_ONLY ? restore_disk(&restoring, err)
                                               : restore_memory(&restoring, err);
}
