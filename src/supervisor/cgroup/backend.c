#include "supervisor/cgroup/backend.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

const struct cgroup_backend *cgroup_backend(const struct cgroup *group)
{
    return group->unified ? &cgroup_v2 : &cgroup_v1;
}

struct cgroup cgroup_child(const struct cgroup *parent, const char *name)
{
    struct cgroup child = *parent;

    for (int i = 0; name && i < CGROUP_COUNT; i++)
        (void)snprintf(child.path[i], sizeof child.path[i], "%s/%s", parent->path[i], name);
    return child;
}

int cgroup_mkdir(const struct cgroup *group, int controller_count, struct error *err)
{
    for (int i = 0; i < controller_count; i++)
        if (mkdir(group->path[i], 0755) < 0 && errno != EEXIST)
            return fail_errno(err, "create the cgroup %s", group->path[i]);
    return 0;
}

int cgroup_rmdir(const struct cgroup *group, struct error *err)
{
    for (int i = 0; i < CGROUP_COUNT; i++)
        if (rmdir(group->path[i]) < 0 && errno != ENOENT)
            return fail_errno(err, "remove the cgroup %s", group->path[i]);
    return 0;
}

int cgroup_write(const struct cgroup *group, enum cgroup_controller controller, const char *file,
                 uint64_t value, struct error *err)
{
    _auto_free_ char *path = xasprintf("%s/%s", group->path[controller], file);
    return file_printf(AT_FDCWD, path, err, "%" PRIu64, value);
}

uint64_t cgroup_read(const struct cgroup *group, enum cgroup_controller controller,
                     const char *file, const char *key)
{
    _auto_free_ char *path = xasprintf("%s/%s", group->path[controller], file);
    char text[4096];
    struct error ignored;

    file_read_text(AT_FDCWD, path, text, sizeof text, &ignored);
    for (struct slice lines = slice_of(text), line; slice_take_field(&lines, '\n', &line);)
        if (!key || (slice_take_prefix(&line, key) && slice_take_prefix(&line, " ")))
            return strtoull(line.ptr, NULL, 10);
    return 0;
}
