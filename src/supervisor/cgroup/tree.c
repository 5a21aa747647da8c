/* Finds the server's place among the host's cgroups, and keeps the instance's tree there. */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/file.h"
#include "supervisor/cgroup/backend.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"
#define SCOPE_MARK "AREIA_IN_SCOPE"
#define SERVER_LEAF "areia-server"
#define SUFFIX_ROOM 128 /* for the levels that we add */

static const char *const controller_names[CGROUP_COUNT] = {"memory", "pids", "cpu", "cpuacct",
                                                           "freezer"};

static bool lists_controller(struct slice list, const char *name)
{
    for (struct slice item; slice_take_field(&list, ',', &item);)
        if (slice_is(item, name))
            return true;
    return false;
}

/* The lines of /proc/self/cgroup are "NUMBER:CONTROLLERS:PATH", with no controllers for v2. */
static int find_folder(struct slice lines, struct cgroup *group, int controller, struct error *err)
{
    const char *name = controller_names[controller];

    for (struct slice line, number, list; slice_take_field(&lines, '\n', &line);) {
        if (!slice_take_until(&line, ':', &number) || !slice_take_until(&line, ':', &list) ||
            !(group->unified ? list.len == 0 : lists_controller(list, name)))
            continue;

        _auto_free_ char *hierarchy = xasprintf(CGROUP_MOUNT "/%s", group->unified ? "" : name);
        _auto_free_ char *own = xasprintf("%s%.*s", hierarchy, SLICE_ARG(line));
        /* A container may see only its own cgroup, mounted as the whole hierarchy. */
        _auto_free_ char *folder = realpath(own, NULL) ?: realpath(hierarchy, NULL);
        if (folder && slice_copy(slice_of(folder), group->path[controller],
                                 sizeof group->path[controller] - SUFFIX_ROOM))
            return 0;
    }
    return fail(err, -ENOENT, "the %s cgroup controller is not mounted under " CGROUP_MOUNT, name);
}

int cgroup_find_own(struct cgroup *ret_group, struct error *err)
{
    char text[8192];
    struct statfs mounted;

    if (statfs(CGROUP_MOUNT, &mounted) < 0)
        return fail_errno(err, "look at " CGROUP_MOUNT);
    if (file_read_text(AT_FDCWD, "/proc/self/cgroup", text, sizeof text, err) < 0)
        return err->code;

    *ret_group = (struct cgroup){.unified = mounted.f_type == CGROUP2_SUPER_MAGIC};
    for (int i = 0; i < CGROUP_COUNT; i++)
        if (find_folder(slice_of(text), ret_group, i, err) < 0)
            return err->code;
    return 0;
}

static bool holds_other_processes(const struct cgroup *group)
{
    _auto_free_ char *path = xasprintf("%s/cgroup.procs", group->path[CGROUP_MEMORY]);
    _auto_free_ char *only_us = xasprintf("%d\n", getpid());
    char members[64];
    struct error ignored;

    file_read_text(AT_FDCWD, path, members, sizeof members, &ignored);
    return strcmp(members, only_us) != 0;
}

int cgroup_take_scope(const char *const *argv, struct error *err)
{
    static const char *const prefix[] = {"systemd-run", "--quiet",           "--scope",
                                         "--collect",   "--property",        "Delegate=yes",
                                         "--property",  "TasksMax=infinity", "--"};
    struct cgroup own = {0};
    size_t count = 0;

    if (cgroup_find_own(&own, err) < 0)
        return err->code;
    if (!own.unified || getenv(SCOPE_MARK) || access("/run/systemd/system", F_OK) < 0 ||
        !holds_other_processes(&own))
        return 0;

    while (argv[count])
        count++;
    _auto_free_ const char **command = xcalloc(ARRAY_SIZE(prefix) + count + 1, sizeof *command);
    memcpy(command, prefix, sizeof prefix);
    memcpy(command + ARRAY_SIZE(prefix), argv, count * sizeof *argv);
    setenv(SCOPE_MARK, "1", 1);
    execvp(command[0], (char *const *)command);
    return fail_errno(err, "run systemd-run");
}

static int delegate_own(const struct cgroup *own, struct error *err)
{
    const struct cgroup_backend *backend = cgroup_backend(own);
    struct cgroup leaf = cgroup_child(own, SERVER_LEAF);

    if (backend->delegate(own, err) == 0)
        return 0;
    if (cgroup_mkdir(&leaf, CGROUP_COUNT, err) < 0 ||
        cgroup_write(&leaf, CGROUP_MEMORY, backend->door, 0, err) < 0 ||
        backend->delegate(own, err) < 0)
        return fail_context(err, "Areia needs a cgroup to itself, with the cpu, memory and pids "
                                 "controllers (Delegate=yes in a systemd unit)");
    return 0;
}

/* A server that restarts may be in another cgroup than the sandboxes that it adopts. */
static bool recall_occupied_tree(const char *note, struct cgroup *ret_tree)
{
    _auto_buffer_ struct buffer stored = BUFFER(sizeof *ret_tree);
    struct error ignored;

    /* An older note ends before the freezer, whose folder then stays as the caller set it. */
    if (file_read(AT_FDCWD, note, &stored, &ignored) < 0 ||
        stored.len < offsetof(struct cgroup, path[CGROUP_FREEZER]))
        return false;
    memcpy(ret_tree, stored.data, stored.len);
    if (ret_tree->unified)
        memcpy(ret_tree->path[CGROUP_FREEZER], ret_tree->path[0], sizeof ret_tree->path[0]);
    return cgroup_rmdir(ret_tree, &ignored) == -EBUSY;
}

/* systemd removes a scope when its last process ends, so the server goes back to the old one. */
static int rejoin_scope(const struct cgroup *tree, struct error *err)
{
    struct cgroup leaf = cgroup_child(tree, "../" SERVER_LEAF);

    int r = tree->unified ? cgroup_write(&leaf, CGROUP_MEMORY, cgroup_v2.door, 0, err) : 0;
    return r == -ENOENT ? 0 : r;
}

int cgroup_tree_open(const char *run, const char *name, const struct cgroup_limits *total,
                     struct cgroup *ret_tree, struct error *err)
{
    _auto_free_ char *note = xasprintf("%s/cgroup-tree.1", run);
    _auto_free_ char *folder = xasprintf("areia-%s", name);
    struct cgroup own = {0};

    if (cgroup_find_own(&own, err) < 0)
        return err->code;
    struct cgroup recalled = *ret_tree = cgroup_child(&own, folder);
    bool is_occupied = recall_occupied_tree(note, &recalled);
    if (is_occupied)
        *ret_tree = recalled;
    if (!total)
        return 0;

    /* An older note is written again too, or the freezer would move with the next server. */
    struct slice contents = {(const char *)ret_tree, sizeof *ret_tree};
    if ((!is_occupied && delegate_own(&own, err) < 0) ||
        file_replace(note, contents, 0600, false, err) < 0 ||
        cgroup_mkdir(ret_tree, CGROUP_COUNT, err) < 0)
        return err->code;
    if (is_occupied)
        return rejoin_scope(ret_tree, err);
    return cgroup_backend(&own)->delegate(ret_tree, err)
               ?: cgroup_backend(&own)->limit(ret_tree, total, err);
}

void cgroup_tree_remove(const char *run, const struct cgroup *tree)
{
    _auto_free_ char *note = xasprintf("%s/cgroup-tree.1", run);
    struct error ignored;

    if (cgroup_rmdir(tree, &ignored) == 0)
        unlink(note);
}
