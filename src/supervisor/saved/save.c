#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "supervisor/layers/stack.h"
#include "supervisor/microvm/saving.h"
#include "supervisor/microvm/shell.h"
#include "supervisor/namespace/rootfs.h"
#include "supervisor/saved/files.h"
#include "supervisor/saved/pages.h"
#include "supervisor/saved/parking.h"
#include "supervisor/saved/survey.h"

#define ATTEMPTS 3
#define MEND_RETRY_MS 20
#define MEND_THAW_MS 5000
#define PLACES_MAX 64
#define SLACK_MB 512 /* the guest, the pages shared with a zygote, and CRIU's own records */
#define BORROWED_MAX (512 * KIB)

struct saving {
    const struct saved_task *task;
    const struct saved_source *source;
    struct saved_image image;
};

static int freeze(const struct saving *saving, struct error *err)
{
    const struct cgroup *tree = &saving->task->site->cgroups;

    return cgroup_await_frozen(tree, saving->task->id, err)
               ?: cgroup_release_workload(tree, saving->task->id, err);
}

static int thaw(const struct saving *saving, struct error *err)
{
    return cgroup_set_frozen(&saving->task->site->cgroups, saving->task->id, false, err);
}

/* The guest has to run, to be asked. A paused workload must not. */
static int wake_guest(const struct saving *saving, struct error *err)
{
    if (!saving->source->frozen)
        return 0;
    return cgroup_hold_workload(&saving->task->site->cgroups, saving->task->id, err)
               ?: thaw(saving, err);
}

static int check_space(const struct saving *saving, bool with_memory, struct error *err)
{
    const struct saved_task *task = saving->task;
    struct sandbox_usage usage = {0};
    struct statvfs disk, host;

    if (fstatvfs(saving->source->disk_mount_fd, &disk) < 0 ||
        statvfs(task->site->instance->data, &host) < 0)
        return fail_errno(err, "measure the sandbox's disk");
    if (with_memory)
        cgroup_read_usage(&task->site->cgroups, task->id, &usage);

    uint64_t wanted_mb =
        ((disk.f_blocks - disk.f_bfree) * disk.f_frsize + usage.memory_bytes) / MIB;
    if (host.f_bavail * host.f_frsize / MIB < wanted_mb + (uint64_t)task->settings->disk_reserve_mb)
        return fail(err, -ENOSPC, "the host's disk has no room for another %" PRIu64 " MB",
                    wanted_mb);
    return 0;
}

static int describe(struct saving *saving, struct error *err)
{
    const struct sandbox_spec *spec = saving->task->spec;
    struct manifest *manifest = &saving->image.manifest;

    manifest->isolation = spec->isolation;
    manifest->cpu = spec->size.cpu;
    manifest->memory_mb = spec->size.memory_mb;
    manifest->disk_mb = spec->size.disk_mb;
    manifest->root_uid = saving->source->root_uid;
    slice_copy(slice_of(saving->task->id), manifest->sandbox_id, sizeof manifest->sandbox_id);

    const char *link =
        spec->isolation == ISOLATION_MICROVM ? SHELL_TEMPLATE_LINK : ROOTFS_TEMPLATE_LINK;
    if (!link_read(saving->source->disk_mount_fd, link, manifest->template_root,
                   sizeof manifest->template_root))
        return errno == ENOENT ? fail(err, -ENOTSUP,
                                      "the sandbox was started by an Areia that could not save it")
                               : fail_errno(err, "find the sandbox's template");
    return saved_pin_template(manifest->template_root, manifest->template_pin, err);
}

static int copy_upper(const struct saving *saving, struct error *err)
{
    return files_copy(saving->source->disk_mount_fd, ROOTFS_UPPER, saving->image.folder, err);
}

static int copy_mount(const struct saving *saving, const char *path, struct error *err)
{
    const int folder = saving->image.folder;
    _auto_close_ int tree = files_borrow_mount(saving->source->guest_pidfd, path, err), target = -1;

    if (tree < 0)
        return tree;
    if (mkdirat(folder, path + 1, 0755) < 0 ||
        (target = openat(folder, path + 1, O_PATH | O_CLOEXEC)) < 0)
        return fail_errno(err, "make a folder in the saved state");
    return files_copy(tree, ".", target, err);
}

/* Now, for the links that CRIU makes to half-deleted files are gone when it has finished. */
static int copy_files_after_dump(struct criu *criu, const char *stage, pid_t pid, struct error *err)
{
    const struct saving *saving = criu->context;

    (void)stage, (void)pid;
    return copy_upper(saving, err) ?: copy_mount(saving, "/dev", err)
               ?: copy_mount(saving, GUEST_TOOLS, err);
}

/* An overlay has no file handles, so CRIU searches for what inotify watches. The folders that have
 * changed are the likely places, and far smaller than the whole. */
static void add_places_to_search(struct criu *criu, int disk_mount_fd)
{
    _auto_closedir_ DIR *changed =
        fdopendir(openat(disk_mount_fd, ROOTFS_UPPER, O_RDONLY | O_CLOEXEC));
    const char *name;

    for (size_t i = 0; i < PLACES_MAX && (name = directory_next(changed)); i++)
        if (strcmp(name, "usr") != 0)
            criu_add(criu, "--irmap-scan-path=/%s", name);
    criu_add(criu, "--irmap-scan-path=/home");
    criu_add(criu, "--irmap-scan-path=/tmp");
    criu_add(criu, "--irmap-scan-path=/.");
}

static void add_dump_options(struct criu *criu, const struct saving *saving)
{
    criu_add(criu, "--tree=%d", saving->source->guest_pid);
    criu_add(criu, "--freeze-cgroup=" CRIU_MOUNTS "/freezer");
    criu_add(criu, "--leave-running");
    criu_add(criu, "--timeout=60");
    criu_add(criu, "--skip-in-flight");
    criu_add(criu, "--link-remap");
    criu_add(criu, "--ghost-limit=2047M");
    add_places_to_search(criu, saving->source->disk_mount_fd);
}

/* The processes that restore themselves are not root, and reach these by a descriptor. */
static int let_anyone_read(int folder, struct error *err)
{
    _auto_closedir_ DIR *images = fdopendir(openat(folder, ".", O_RDONLY | O_CLOEXEC));

    for (const char *name; (name = directory_next(images));)
        if (fchmodat(folder, name, 0444, 0) < 0)
            return fail_errno(err, "finish %s", name);
    return errno ? fail_errno(err, "list the saved state") : 0;
}

static int explain(const struct criu *criu, struct error *err)
{
    struct process process;

    if (err->code != -ENOTSUP || !*criu->complaint.reason)
        return err->code;
    if (criu->complaint.pid && process_read(criu->complaint.pid, &process))
        return process_blame(&process, -ENOTSUP, criu->complaint.reason, err);
    return fail_context(err, "the sandbox cannot be checkpointed");
}

/* Of a sandbox that is parked and frozen. */
static int dump(struct saving *saving, struct error *err)
{
    const struct saved_task *task = saving->task;
    const int folder = saving->image.folder;
    _auto_free_ char *freezer =
        xasprintf("%s/%s", task->site->cgroups.path[CGROUP_FREEZER], task->id);
    struct criu criu;
    struct survey survey = {&criu, &saving->image.manifest, BUFFER(BORROWED_MAX)};

    criu_prepare(&criu, task, "dump");
    criu.at_stage = copy_files_after_dump;
    criu.context = saving;
    criu.owner = saving->source->root_uid;
    criu_add_fd(&criu, saving->source->lock);
    add_dump_options(&criu, saving);
    if (survey_mounts(&survey, saving->source->guest_pid, err) < 0 ||
        survey_processes(&survey, err) < 0)
        return err->code;

    _auto_close_ int memory = -1;
    if (mkdirat(folder, SAVED_MEMORY, 0755) < 0 ||
        (memory = openat(folder, SAVED_MEMORY, O_PATH | O_CLOEXEC)) < 0)
        return fail_errno(err, "make a folder in the saved state");
    if (files_write(memory, BORROWED_LIST, buffer_slice(&survey.borrowed), 0600, err) < 0 ||
        files_attach(saving->image.mount, task->site->stage, err) < 0 ||
        criu_add_mount(&criu, CRIU_IMAGES, files_clone_mount(folder, SAVED_MEMORY, err)) < 0 ||
        criu_add_mount(&criu, "freezer", files_clone_mount(AT_FDCWD, freezer, err)) < 0)
        return err->code;
    if (criu_run(&criu, err) < 0)
        return explain(&criu, err);

    saving->image.manifest.has_memory = true;
    return let_anyone_read(memory, err) ?: pages_mark_large(&survey, memory, err);
}

static int try_with_memory(struct saving *saving, struct error *err)
{
    const int guest = saving->source->guest_pidfd;
    _auto_close_ int locker = -1;
    struct error ignored;

    if (parking_park(guest, &locker, err) < 0) {
        /* It may yet park, into a locker that is gone. */
        if (err->code != -EAGAIN && err->code != -ENOTSUP)
            saved_mend(saving->task, saving->source, &ignored);
        return err->code;
    }
    int r = freeze(saving, err) ?: dump(saving, err);
    if (parking_resume(guest, locker, "", &ignored) < 0)
        saved_mend(saving->task, saving->source, &ignored);
    return r;
}

/* What stands in the way may pass if everything runs for a moment. */
static int save_with_memory(struct saving *saving, struct error *err)
{
    int r = try_with_memory(saving, err);

    for (int attempt = 1; r == -EAGAIN && attempt < ATTEMPTS; attempt++) {
        r = cgroup_release_workload(&saving->task->site->cgroups, saving->task->id, err) ?: thaw(saving, err) ?: try_with_memory(saving, err);
    }
    return r == -EAGAIN ? (err->code = -ENOTSUP) : r;
}

static int save_namespaces(struct saving *saving, bool with_memory, struct error *err)
{
    struct manifest *manifest = &saving->image.manifest;
    struct error ignored;

    if ((with_memory && criu_install(saving->task, err) < 0) || wake_guest(saving, err) < 0)
        return err->code;
    /* A guest that does not answer must not keep the files from being saved. */
    manifest->has_metadata_key =
        parking_ask_key(saving->source->guest_pidfd, manifest->metadata_key, &ignored) == 0;
    return with_memory ? save_with_memory(saving, err) : freeze(saving, err) ?: copy_upper(saving, err);
}

int saved_write(const struct saved_task *task, const struct saved_source *source,
                uint64_t *ret_bytes, struct error *err)
{
    const bool is_vm = task->spec->isolation == ISOLATION_MICROVM;
    const struct sandbox_size size = is_vm ? shell_size(&task->spec->size) : task->spec->size;
    const bool with_memory = !(task->order->flags & SAVE_DISK_ONLY);
    struct saving saving = {task, source};
    struct error ignored;

    if (check_space(&saving, with_memory, err) < 0 ||
        saved_image_create(task->site->instance, task->order,
                           size.disk_mb + size.memory_mb + SLACK_MB, source->root_uid,
                           &saving.image, err) < 0 ||
        describe(&saving, err) < 0)
        return err->code;

    int r = is_vm ? vm_save(task, source, &saving.image, err)
                  : save_namespaces(&saving, with_memory, err);
    if (r < 0)
        return r;
    /* A running one need not wait for the disk. */
    if (!source->frozen)
        thaw(&saving, &ignored);
    return saved_image_publish(&saving.image, !(task->order->flags & SAVE_TRANSIENT), ret_bytes,
                               err);
}

int saved_mend(const struct saved_task *task, const struct saved_source *source, struct error *err)
{
    _auto_close_ int locker = -1;

    /* A monitor goes on by itself when its caller has gone. */
    if (task->spec->isolation == ISOLATION_MICROVM)
        return 0;
    /* The listener comes first, so that clients queue while a CRIU that was left behind finishes.
     */
    if (parking_fill_locker(task->site, task->id, &locker, err) < 0)
        return err->code;
    /* It may be stuck as thaw_if_stuck() describes; but a thaw as it starts would stall it. */
    for (int64_t thaw_at = deadline_in(MEND_THAW_MS);
         flock(source->lock, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK;
         clock_sleep_ms(MEND_RETRY_MS))
        if (clock_now_ms() > thaw_at)
            cgroup_set_frozen(&task->site->cgroups, task->id, false, err);
    return parking_resume(source->guest_pidfd, locker, "", err);
}

int saved_pin_template(const char *root, char ret_pin[static TEMPLATE_PIN_SIZE], struct error *err)
{
    _auto_free_ char *folder = slice_dup((struct slice){root, strlen(root) - strlen("/rootfs")});

    *ret_pin = '\0';
    int r = access(root, F_OK) < 0   ? fail_errno(err, "find the sandbox's template")
            : stack_is_layered(root) ? 0
                                     : stack_pin(folder, ret_pin, err);
    if (r == -ENOENT)
        return fail(err, -ESTALE, "the sandbox's template, %s, has been deleted", basename(folder));
    return r;
}
