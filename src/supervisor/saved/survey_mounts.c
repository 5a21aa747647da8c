#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "supervisor/saved/mount_line.h"
#include "supervisor/saved/survey.h"
#include "supervisor/storage/workspace.h"

#define MOUNT_TABLE_MAX (4 * MIB)

/* Returns its id, which the manifest then lists. */
static const char *note_workspace(struct manifest *manifest, dev_t device, struct error *err)
{
    _auto_free_ char *path =
        xasprintf("/sys/dev/block/%u:%u/loop/backing_file", major(device), minor(device));
    char image[PATH_MAX];

    if (file_read_text(AT_FDCWD, path, image, sizeof image, err) < 0)
        return NULL;
    char *id = basename(image);
    id[strcspn(id, ".")] = '\0';

    for (size_t i = 0; i < manifest->workspace_count; i++)
        if (strcmp(manifest->workspaces[i], id) == 0)
            return manifest->workspaces[i];
    if (manifest->workspace_count < SANDBOX_WORKSPACES_MAX &&
        slice_copy(slice_of(id), manifest->workspaces[manifest->workspace_count],
                   WORKSPACE_ID_SIZE))
        return manifest->workspaces[manifest->workspace_count++];
    fail(err, -E2BIG, "the sandbox has too many workspaces");
    return NULL;
}

/* CRIU makes the rest itself: /proc, /dev/pts, /dev/shm, and the binds of parts of other mounts. */
static const char *fixed_name(const struct mount_line *mount)
{
    if (strcmp(mount->point, "/dev") == 0)
        return OUTSIDE_DEV;
    if (strcmp(mount->point, "/sys") == 0)
        return OUTSIDE_SYS;
    if (strcmp(mount->point, GUEST_TOOLS) == 0)
        return OUTSIDE_TOOLS;
    if (slice_is(mount->type, "tmpfs") && slice_is(mount->root, "/empty") &&
        slice_starts_with(slice_of(mount->point), "/proc/"))
        return OUTSIDE_EMPTY;
    return NULL;
}

int survey_mounts(struct survey *survey, pid_t guest_pid, struct error *err)
{
    _auto_free_ char *path = xasprintf("/proc/%d/mountinfo", guest_pid);
    _auto_buffer_ struct buffer table = BUFFER(MOUNT_TABLE_MAX);
    struct mount_line mount;

    if (file_read(AT_FDCWD, path, &table, err) < 0)
        return err->code;
    for (struct slice rest = buffer_slice(&table), line; slice_take_field(&rest, '\n', &line);) {
        if (!mount_line_parse(line, &mount))
            return fail(err, -ENOTSUP, "a mount's path is too long to be checkpointed");
        survey->mount_ids = xreallocarray(survey->mount_ids, survey->mount_count + 1, sizeof(int));
        survey->mount_ids[survey->mount_count++] = mount.id;

        const char *name = fixed_name(&mount);
        if (strcmp(mount.point, GUEST_TOOLS) == 0)
            survey->tools_device = mount.device;
        if (slice_is(mount.type, "ext4") && slice_is(mount.root, "/" WORKSPACE_FILES) &&
            !(name = note_workspace(survey->manifest, mount.device, err)))
            return err->code;
        /* A tenant can rename the folders above it, and CRIU would read the rest as the name. */
        if (name && strchr(mount.point, ']'))
            return fail(err, -ENOTSUP,
                        "a workspace cannot be checkpointed while its path has a ']'");
        if (name)
            criu_add(survey->criu, "--external=mnt[%s]:%s", mount.point, name);
    }
    return 0;
}
