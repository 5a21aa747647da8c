#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/fd.h"
#include "base/file.h"
#include "supervisor/saved/survey.h"

#define MEMBERS_MAX (256 * KIB)
#define STATUS_MAX MIB /* it lists the process's groups */

/* The last number of a line is the one in the innermost namespace. */
static pid_t last_number(struct slice values)
{
    int64_t number = 0;

    for (struct slice field; slice_take_field(&values, '\t', &field);)
        slice_to_int(field, 0, INT32_MAX, &number);
    return (pid_t)number;
}

static uint64_t kilobytes(struct slice value)
{
    return strtoull(value.ptr, NULL, 10); /* " kB" ends it */
}

bool process_read(pid_t pid, struct process *ret_process)
{
    _auto_free_ char *path = xasprintf("/proc/%d/status", pid);
    _auto_buffer_ struct buffer status = BUFFER(STATUS_MAX);
    struct error ignored;

    *ret_process = (struct process){.pid = pid};
    if (file_read(AT_FDCWD, path, &status, &ignored) < 0)
        return false;
    for (struct slice rest = buffer_slice(&status), line; slice_take_field(&rest, '\n', &line);) {
        if (slice_take_prefix(&line, "Name:\t"))
            slice_copy_printable(line, ret_process->name, sizeof ret_process->name);
        else if (slice_take_prefix(&line, "PPid:"))
            ret_process->parent = last_number(line);
        else if (slice_take_prefix(&line, "TracerPid:"))
            ret_process->tracer = last_number(line);
        else if (slice_take_prefix(&line, "NSpid:"))
            ret_process->inner_pid = last_number(line);
        else if (slice_take_prefix(&line, "NSsid:"))
            ret_process->inner_session = last_number(line);
        else if (slice_take_prefix(&line, "VmSize:"))
            ret_process->mapped_kb = kilobytes(line);
        else if (slice_take_prefix(&line, "RssAnon:"))
            ret_process->anonymous_kb = kilobytes(line);
    }
    return true;
}

int processes_list(const struct saved_task *task, bool workload, struct process **processes,
                   size_t *count, struct error *err)
{
    _auto_free_ char *path = cgroup_members_path(&task->site->cgroups, task->id, workload);
    _auto_buffer_ struct buffer members = BUFFER(MEMBERS_MAX);

    if (file_read(AT_FDCWD, path, &members, err) < 0)
        return err->code;
    for (struct slice rest = buffer_slice(&members), line; slice_take_field(&rest, '\n', &line);) {
        *processes = xreallocarray(*processes, *count + 1, sizeof **processes);
        *count += process_read(last_number(line), *processes + *count);
    }
    return 0;
}

int process_blame(const struct process *process, int code, const char *reason, struct error *err)
{
    return fail(err, code, "process %d (%s) cannot be checkpointed: %s", process->inner_pid,
                process->name, reason);
}

static const struct process *find(const struct process *all, size_t count, pid_t pid)
{
    for (size_t i = 0; i < count; i++)
        if (all[i].pid == pid)
            return &all[i];
    return NULL;
}

/* CRIU makes a session by having its leader fork the members, and has a stand-in do that for the
 * children of PID 1. For an orphan that anyone else has adopted, a dump works and no restore. */
static bool has_restorable_session(const struct process *all, size_t count,
                                   const struct process *process)
{
    const pid_t session = process->inner_session;

    for (const struct process *parent; process; process = parent) {
        parent = find(all, count, process->parent);
        if (process->inner_pid == session ||
            (parent && parent->inner_pid == 1 && process->inner_session == session))
            return true;
    }
    return false;
}

static bool is_own_mount(const struct survey *survey, uint64_t id)
{
    for (size_t i = 0; i < survey->mount_count; i++)
        if ((uint64_t)survey->mount_ids[i] == id)
            return true;
    return false;
}

/* Shared memory is on no mount of the sandbox either, but it counts as deleted. */
static void note_if_borrowed(struct survey *survey, int map_files, const char *range)
{
    char path[PATH_MAX];
    struct statx file;

    if (statx(map_files, range, 0, STATX_INO | STATX_MNT_ID, &file) < 0 ||
        is_own_mount(survey, file.stx_mnt_id) || !link_read(map_files, range, path, sizeof path) ||
        path[0] != '/' || slice_ends_with(slice_of(path), " (deleted)"))
        return;

    _auto_free_ char *name = xasprintf("file[%" PRIx64 ":%" PRIx64 "]", (uint64_t)file.stx_mnt_id,
                                       (uint64_t)file.stx_ino);
    struct buffer *list = &survey->borrowed;
    if (list->len > 0 && memmem(list->data, list->len, name, strlen(name)))
        return;

    /* Once the zygote has gone, a path starts at its mount. */
    struct slice rest = slice_of(path);
    bool is_tool = slice_take_prefix(&rest, GUEST_TOOLS "/") ||
                   makedev(file.stx_dev_major, file.stx_dev_minor) == survey->tools_device;
    buffer_printf(list, "%s%c%c%.*s%c", name, '\0',
                  is_tool ? BORROWED_FROM_TOOLS : BORROWED_FROM_TEMPLATE, SLICE_ARG(rest), '\0');
    criu_add(survey->criu, "--external=%s", name);
}

static int find_borrowed(struct survey *survey, pid_t pid, struct error *err)
{
    _auto_free_ char *path = xasprintf("/proc/%d/map_files", pid);
    _auto_closedir_ DIR *ranges = opendir(path);

    for (const char *range; (range = directory_next(ranges));)
        note_if_borrowed(survey, dirfd(ranges), range);
    return survey->borrowed.overflowed ? fail(err, -E2BIG, "too many files are mapped") : 0;
}

int survey_processes(struct survey *survey, struct error *err)
{
    struct manifest *manifest = survey->manifest;
    _auto_free_ struct process *all = NULL;
    size_t count = 0;

    if (processes_list(survey->criu->task, false, &all, &count, err) < 0)
        return err->code;
    for (manifest->exempt_count = 0; manifest->exempt_count < MIN(count, GUEST_TASKS);) {
        manifest->exempt[manifest->exempt_count] = all[manifest->exempt_count].inner_pid;
        manifest->exempt_count++;
    }
    if (processes_list(survey->criu->task, true, &all, &count, err) < 0)
        return err->code;

    for (size_t i = 0; i < count; i++) {
        if (all[i].tracer)
            return process_blame(&all[i], -ENOTSUP, "a debugger or a tracer is attached to it",
                                 err);
        if (!has_restorable_session(all, count, &all[i]))
            return process_blame(&all[i], -EAGAIN,
                                 "it is an orphan that a process of another session has adopted",
                                 err);
        if (find_borrowed(survey, all[i].pid, err) < 0)
            return err->code;
    }
    survey->processes = take_ptr(&all);
    survey->process_count = count;
    return 0;
}
