/* E2B's /volumes, and what Areia adds to them: sizes and checkpoints. */
#include <errno.h>
#include <inttypes.h>

#include "api/route.h"
#include "api/volume_content.h"
#include "base/clock.h"
#include "workspace/workspace.h"

static json_t *render(const struct workspace *workspace)
{
    json_t *object =
        json_pack("{s:s, s:s, s:i, s:o}", *workspace->parent_id ? "checkpointID" : "volumeID",
                  workspace->id, "name", workspace->name, "sizeMB", (int)workspace->size_mb,
                  "createdAt", json_from_time(workspace->created_unix_ms));

    if (!*workspace->parent_id)
        json_object_set_new(object, "customerKey", json_boolean(workspace->has_customer_key));
    return object;
}

static int reply_with_token(struct api_call *call, const struct workspace *workspace)
{
    char token[SEED_TEXT_SIZE];

    volume_token(call->volume_seed, workspace->id, token);
    call->reply = render(workspace);
    json_object_set_new(call->reply, "token", json_string(token));
    return 0;
}

static int reply_with_list(struct api_call *call, const char *parent_id, struct error *err)
{
    _auto_free_ struct workspace *list = NULL;

    int count = catalogue_list(call->store, call->team.id, parent_id, &list, err);
    call->reply = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(call->reply, render(&list[i]));
    return count;
}

static int find(struct api_call *call, struct workspace *ret_workspace, struct error *err)
{
    return catalogue_find(call->store, call->team.id, "", call->arguments[0], ret_workspace, err);
}

static int find_checkpoint(struct api_call *call, struct workspace *ret_workspace,
                           struct workspace *ret_checkpoint, struct error *err)
{
    if (find(call, ret_workspace, err) < 0)
        return err->code;
    return catalogue_find(call->store, call->team.id, ret_workspace->id, call->arguments[1],
                          ret_checkpoint, err);
}

static int read_size(const struct api_call *call, uint32_t *ret_size_mb, struct error *err)
{
    int64_t limit = call->team.limits.disk_mb;
    int64_t size_mb = limit < WORKSPACE_DEFAULT_MB ? limit : WORKSPACE_DEFAULT_MB;

    if (json_read_int(call->body, "sizeMB", WORKSPACE_MIN_MB, WORKSPACE_MAX_MB, &size_mb, err) < 0)
        return err->code;
    if (size_mb > limit)
        return fail(err, -EINVAL, "'sizeMB' is above the team's limit of %" PRId64, limit);
    *ret_size_mb = (uint32_t)size_mb;
    return 0;
}

static int create(struct api_call *call, struct error *err)
{
    struct workspace workspace = {0};
    const char *name = "";
    uint32_t size_mb = 0;

    if (json_require(call->body, "name", err) < 0 ||
        json_read_text(call->body, "name", &name, err) < 0 || read_size(call, &size_mb, err) < 0)
        return err->code;

    int r = workspace_create(call->workspaces, call->team.id, name, size_mb, call->workspace_key,
                             &workspace, err);
    if (r < 0)
        return r == -EEXIST ? -EINVAL : r; /* as on E2B */
    return reply_with_token(call, &workspace);
}

static int list(struct api_call *call, struct error *err)
{
    return reply_with_list(call, "", err);
}

static int get(struct api_call *call, struct error *err)
{
    struct workspace workspace;
    return find(call, &workspace, err) ?: reply_with_token(call, &workspace);
}

static int destroy(struct api_call *call, struct error *err)
{
    struct workspace workspace;
    return find(call, &workspace, err) ?: workspace_delete(call->workspaces, &workspace, err);
}

static int grow(struct api_call *call, struct error *err)
{
    struct workspace workspace;
    uint32_t size_mb = 0;

    if (find(call, &workspace, err) < 0 || json_require(call->body, "sizeMB", err) < 0 ||
        read_size(call, &size_mb, err) < 0 ||
        workspace_grow(call->workspaces, &workspace, size_mb, err) < 0)
        return err->code;
    call->reply = render(&workspace);
    return 0;
}

static int create_checkpoint(struct api_call *call, struct error *err)
{
    _auto_free_ char *fallback = xasprintf("at-%" PRId64, clock_unix_ms());
    struct workspace workspace, checkpoint;
    const char *name = fallback;

    if (find(call, &workspace, err) < 0 || json_read_text(call->body, "name", &name, err) < 0 ||
        checkpoint_create(call->workspaces, &workspace, name, &checkpoint, err) < 0)
        return err->code;
    call->reply = render(&checkpoint);
    return 0;
}

static int list_checkpoints(struct api_call *call, struct error *err)
{
    struct workspace workspace;
    return find(call, &workspace, err) ?: reply_with_list(call, workspace.id, err);
}

static int restore_checkpoint(struct api_call *call, struct error *err)
{
    struct workspace workspace, checkpoint;

    if (find_checkpoint(call, &workspace, &checkpoint, err) < 0 ||
        checkpoint_restore(call->workspaces, &workspace, &checkpoint, err) < 0)
        return err->code;
    call->reply = render(&workspace);
    return 0;
}

static int delete_checkpoint(struct api_call *call, struct error *err)
{
    struct workspace workspace, checkpoint;
    return find_checkpoint(call, &workspace, &checkpoint, err)
               ?: checkpoint_delete(call->workspaces, &checkpoint, err);
}

const struct api_route volume_routes[] = {
    {"POST", "/volumes", 201, create},
    {"GET", "/volumes", 200, list},
    {"GET", "/volumes/{}", 200, get},
    {"DELETE", "/volumes/{}", 204, destroy},
    {"PATCH", "/areia/v1/workspaces/{}", 200, grow},
    {"POST", "/areia/v1/workspaces/{}/checkpoints", 201, create_checkpoint},
    {"GET", "/areia/v1/workspaces/{}/checkpoints", 200, list_checkpoints},
    {"POST", "/areia/v1/workspaces/{}/checkpoints/{}/restore", 200, restore_checkpoint},
    {"DELETE", "/areia/v1/workspaces/{}/checkpoints/{}", 204, delete_checkpoint},
    {0},
};
