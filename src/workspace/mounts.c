#include "workspace/mounts.h"

#include <errno.h>

#include "supervisor_client/client.h"

#define READ_ONLY_PATHS_MAX 64

void mount_plan_free(struct mount_plan *plan)
{
    for (size_t i = 0; i < MOUNTS_MAX; i++)
        workspace_key_wipe(&plan->mounts[i].key);
    json_decref(take_ptr(&plan->read_only_paths));
    json_decref(take_ptr(&plan->listed));
}

static bool take_name(struct slice *path, struct slice *ret_name)
{
    while (slice_take_field(path, '/', ret_name))
        if (ret_name->len > 0)
            return true;
    return false;
}

/* By their names, so that doubled and trailing slashes do not count. */
static bool contains(struct slice outer, struct slice inner)
{
    for (struct slice wanted, found; take_name(&outer, &wanted);)
        if (!take_name(&inner, &found) || !slice_equal(wanted, found))
            return false;
    return true;
}

/* One mount must not hide another. */
static int check_path(const struct mount_plan *plan, const char *path, struct error *err)
{
    for (size_t i = 0; i + 1 < plan->count; i++)
        if (contains(slice_of(path), slice_of(plan->mounts[i].path)) ||
            contains(slice_of(plan->mounts[i].path), slice_of(path)))
            return fail(err, -EINVAL, "the mounts '%.200s' and '%.200s' overlap",
                        plan->mounts[i].path, path);
    return 0;
}

static int plan_mount(struct workspaces *all, const char *team_id, const json_t *wanted,
                      struct slice customer_key, struct mount_plan *plan, struct error *err)
{
    __auto_type mount = &plan->mounts[plan->count++];
    const char *name = "";

    if (json_require(wanted, "name", err) < 0 || json_read_text(wanted, "name", &name, err) < 0 ||
        json_require(wanted, "path", err) < 0 ||
        json_read_text(wanted, "path", &mount->path, err) < 0 ||
        check_path(plan, mount->path, err) < 0)
        return fail_context(err, "volumeMounts");

    /* A 404 here would reach an SDK's caller as a missing template. */
    int r = catalogue_find(all->store, team_id, "", name, &mount->workspace, err);
    if (r < 0)
        return r == -ENOENT ? fail(err, -EINVAL, "volumeMounts: %s", err->message) : r;

    json_array_append_new(
        plan->listed, json_pack("{s:s, s:s}", "name", mount->workspace.name, "path", mount->path));
    return workspace_derive_key(all, &mount->workspace, customer_key, &mount->key, err);
}

static int plan_read_only(struct slice paths, struct mount_plan *plan, struct error *err)
{
    for (struct slice path; slice_take_field(&paths, ',', &path);) {
        bool is_mount = false;

        path = slice_trim(path);
        for (size_t i = 0; i < plan->count; i++)
            if (contains(path, slice_of(plan->mounts[i].path)) &&
                contains(slice_of(plan->mounts[i].path), path))
                is_mount = plan->mounts[i].read_only = true;
        if (!is_mount && path.len > 0)
            json_array_append_new(plan->read_only_paths, json_from_bytes(path));
    }
    if (json_array_size(plan->read_only_paths) > READ_ONLY_PATHS_MAX)
        return fail(err, -EINVAL, "'" READ_ONLY_METADATA_KEY "' has more than %d paths",
                    READ_ONLY_PATHS_MAX);
    return 0;
}

int mount_plan_make(struct workspaces *all, const char *team_id, const json_t *body,
                    struct slice customer_key, struct mount_plan *plan, struct error *err)
{
    const char *read_only = NULL;
    json_t *wanted = NULL;

    plan->listed = json_array();
    plan->read_only_paths = json_array();
    if (json_read_array(body, "volumeMounts", &wanted, err) < 0 ||
        json_read_text(json_field(body, "metadata"), READ_ONLY_METADATA_KEY, &read_only, err) < 0)
        return err->code;
    if (json_array_size(wanted) > MOUNTS_MAX)
        return fail(err, -EINVAL, "a sandbox can mount at most %d workspaces", MOUNTS_MAX);

    for (size_t i = 0; i < json_array_size(wanted); i++)
        if (plan_mount(all, team_id, json_array_get(wanted, i), customer_key, plan, err) < 0)
            return err->code;
    return plan_read_only(slice_of(read_only), plan, err);
}

int mount_plan_apply(struct workspaces *all, const struct mount_plan *plan, const char *sandbox_id,
                     struct error *err)
{
    for (size_t i = 0; i < plan->count; i++) {
        __auto_type mount = &plan->mounts[i];
        if (workspace_mount(all, &mount->workspace, &mount->key, sandbox_id, mount->path,
                            mount->read_only, err) < 0)
            return err->code;
    }
    for (size_t i = 0; i < json_array_size(plan->read_only_paths); i++) {
        const char *path = json_string_value(json_array_get(plan->read_only_paths, i));
        if (supervisor_read_only(all->instance, sandbox_id, path, err) < 0)
            return fail_context(err, READ_ONLY_METADATA_KEY);
    }
    return 0;
}
