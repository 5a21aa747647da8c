#include "daemon/lineage.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"

struct relative {
    pid_t pid, parent, group, session;
    bool is_zombie, in_job, group_signalled;
};

/* Sorted by pid, as /proc lists them. */
struct snapshot {
    struct relative *all;
    size_t count;
};

static bool take_pid(struct slice *fields, pid_t *ret_pid)
{
    struct slice field;
    int64_t value;

    if (!slice_take_field(fields, ' ', &field) || !slice_to_int(field, 0, INT32_MAX, &value))
        return false;
    *ret_pid = (pid_t)value;
    return true;
}

static bool read_relative(int proc_fd, const char *name, struct relative *relative)
{
    struct slice digits = slice_of(name), state;
    char path[32], text[256];
    struct error ignored;

    *relative = (struct relative){0};
    (void)snprintf(path, sizeof path, "%s/stat", name);
    if (!take_pid(&digits, &relative->pid) ||
        file_read_text(proc_fd, path, text, sizeof text, &ignored) < 0)
        return false;

    /* "PID (NAME) STATE PARENT GROUP SESSION …", where the name may hold anything. */
    struct slice fields = slice_of(strrchr(text, ')'));
    if (!slice_take_prefix(&fields, ") ") || !slice_take_field(&fields, ' ', &state))
        return false;
    relative->is_zombie = slice_is(state, "Z");
    return take_pid(&fields, &relative->parent) && take_pid(&fields, &relative->group) &&
           take_pid(&fields, &relative->session);
}

static struct snapshot take_snapshot(void)
{
    _auto_closedir_ DIR *proc = opendir("/proc");
    struct snapshot snapshot = {0};
    struct relative relative;

    for (const char *name; (name = directory_next(proc));) {
        if (read_relative(dirfd(proc), name, &relative)) {
            snapshot.all = xreallocarray(snapshot.all, snapshot.count + 1, sizeof relative);
            snapshot.all[snapshot.count++] = relative;
        }
    }
    return snapshot;
}

static int compare_pid(const void *pid, const void *relative)
{
    return *(const pid_t *)pid - ((const struct relative *)relative)->pid;
}

static struct relative *find(const struct snapshot *snapshot, pid_t pid)
{
    return bsearch(&pid, snapshot->all, snapshot->count, sizeof *snapshot->all, compare_pid);
}

/* Children mostly come after their parents, so this takes few rounds. */
static void mark_descendants(const struct snapshot *snapshot)
{
    for (bool grew = true; grew;) {
        grew = false;
        for (size_t i = 0; i < snapshot->count; i++) {
            const struct relative *parent = find(snapshot, snapshot->all[i].parent);
            if (parent && parent->in_job && !snapshot->all[i].in_job)
                grew = snapshot->all[i].in_job = true;
        }
    }
}

static size_t signal_groups(const struct snapshot *snapshot, int signal)
{
    size_t alive = 0;

    for (size_t i = 0; i < snapshot->count; i++) {
        const struct relative *relative = &snapshot->all[i];
        /* To kill(), 0 and -1 are not groups but far wider nets. */
        if (!relative->in_job || relative->group <= 1)
            continue;
        alive += !relative->is_zombie;
        if (relative->group_signalled)
            continue;

        kill(-relative->group, signal);
        for (size_t later = i; later < snapshot->count; later++)
            snapshot->all[later].group_signalled |= snapshot->all[later].group == relative->group;
    }
    return alive;
}

static size_t signal_lineage(pid_t ancestor, pid_t session, int signal)
{
    struct snapshot snapshot = take_snapshot();

    for (size_t i = 0; i < snapshot.count; i++)
        snapshot.all[i].in_job =
            snapshot.all[i].parent == ancestor || snapshot.all[i].session == session;
    mark_descendants(&snapshot);

    size_t alive = signal_groups(&snapshot, signal);
    free(snapshot.all);
    return alive;
}

size_t lineage_signal_descendants(pid_t ancestor, int signal)
{
    return signal_lineage(ancestor, -1, signal);
}

size_t lineage_signal_session(pid_t session, int signal)
{
    return signal_lineage(-1, session, signal);
}
