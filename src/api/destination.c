/* What each route needs of the node that serves it. A route that is not here needs only the store.
 */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "api/forwarding.h"
#include "api/volume_content.h"
#include "formats/mcp_message.h"
#include "http/peek.h"
#include "http/url.h"
#include "job/request.h"
#include "sandbox/isolation.h"
#include "task/task.h"
#include "template/catalogue.h"
#include "workspace/catalogue.h"

/* The segment after each prefix is an id. */
static const struct {
    const char *prefix;
    enum owned kind;
} subjects[] = {
    {"/sandboxes/", OWNED_SANDBOX},           {"/v2/sandboxes/", OWNED_SANDBOX},
    {"/areia/v1/sandboxes/", OWNED_SANDBOX},  {"/unstable/sandboxes/", OWNED_SANDBOX},
    {"/volumes/", OWNED_WORKSPACE},           {"/areia/v1/workspaces/", OWNED_WORKSPACE},
    {VOLUME_CONTENT_PREFIX, OWNED_WORKSPACE}, {TASKS_PATH "/", OWNED_TASK},
};

static void go_to_owner(struct destination *destination, enum owned kind, struct slice id)
{
    destination->kind = kind;
    if (!slice_copy(id, destination->id, sizeof destination->id))
        *destination->id = '\0';
}

/* Requests with the same `name` meet on one node, which knows how to make them take turns. */
static void keep_together(const struct api_call *call, struct slice name,
                          struct destination *destination)
{
    (void)snprintf(destination->affinity, sizeof destination->affinity, "%s %.*s", call->team.id,
                   SLICE_ARG(name));
    destination->placement.affinity = destination->affinity;
}

static bool follow_workspace(const struct api_call *call, const char *name,
                             struct destination *destination)
{
    struct workspace workspace;
    struct error ignored;

    if (!name || catalogue_find(call->store, call->team.id, "", name, &workspace, &ignored) < 0)
        return false;
    go_to_owner(destination, OWNED_WORKSPACE, slice_of(workspace.id));
    return true;
}

/* What was saved is restored at the level that it had. `sql` selects that. */
static void keep_level(struct store *store, const char *sql, const char *id,
                       struct placement *placement)
{
    _auto_rows_ struct store_rows rows = {0};
    struct error ignored;

    if (store_query(store, sql, STORE_ARGS(STORE_TEXT(id)), &rows, &ignored) > 0)
        placement->isolation = MAX(placement->isolation, (uint32_t)store_row(&rows, 0)->number);
}

void destination_for_heir(struct store *store, struct destination *destination)
{
    if (destination->kind == OWNED_SANDBOX && destination->is_placed)
        keep_level(store,
                   "SELECT isolation FROM sandboxes WHERE id = $1 AND cause = 0 AND depth <> 0",
                   destination->id, &destination->placement);
}

/* Another node may have to wait for it to be stored, and then fetch the template below it. */
static void follow_snapshot(const struct api_call *call, const char *saved_id,
                            struct destination *destination)
{
    if (!call->templates_travel) {
        go_to_owner(destination, OWNED_SAVED_STATE, slice_of(saved_id));
        return;
    }
    slice_copy(slice_of(saved_id), destination->saved_id, sizeof destination->saved_id);
    destination->placement.saved_id = destination->saved_id;
    keep_level(call->store, "SELECT isolation FROM saved_states WHERE id = $1", saved_id,
               &destination->placement);
}

static void follow_template(const struct api_call *call, const char *reference,
                            struct destination *destination)
{
    _auto_template_build_ struct template_build build = {0};
    struct placement *placement = &destination->placement;
    struct template_entry template;
    struct error ignored;

    if (template_name_is_reserved(reference) ||
        template_resolve(call->store, &call->team, reference, &template, &build, &ignored) < 0) {
        /* An operator may have built it on some nodes only. */
        slice_copy((struct slice){reference, strcspn(reference, ":")}, destination->root,
                   sizeof destination->root);
    } else {
        memcpy(destination->root, build.root, sizeof build.root);
        placement->memory_mb = build.size.memory_mb;
        placement->needs_root = !call->templates_travel;
        if (*build.snapshot_id)
            follow_snapshot(call, build.snapshot_id, destination);
    }
    placement->template_root = destination->root;
}

/* `body` is that of a create request, and may be NULL. */
static void place_sandbox(const struct api_call *call, const json_t *body,
                          struct destination *destination)
{
    const char *template = json_string_value(json_field(body, "templateID"));
    const json_t *metadata = json_field(body, "metadata");
    const json_t *mount = json_array_get(json_field(body, "volumeMounts"), 0);
    struct placement *placement = &destination->placement;
    struct error ignored;

    destination->is_placed = true;
    isolation_choose(call->instance, &call->team, metadata, &placement->isolation, &ignored);
    if (template)
        follow_template(call, template, destination);
    json_read_int(body, "memoryMB", 1, SANDBOX_MAX_MEMORY_MB, &placement->memory_mb, &ignored);
    json_read_int(metadata, "areia.memory_mb", 1, SANDBOX_MAX_MEMORY_MB, &placement->memory_mb,
                  &ignored);
    follow_workspace(call, json_string_value(json_field(mount, "name")), destination);
}

static void for_sandbox(struct api_call *call, struct destination *destination)
{
    struct slice key = http_header(call->exchange, "Idempotency-Key");
    _auto_rows_ struct store_rows earlier = {0};
    struct error ignored;

    place_sandbox(call, call->body, destination);
    if (!key.len)
        return;
    keep_together(call, key, destination);
    if (store_query(call->store,
                    "SELECT id FROM sandboxes WHERE team_id = $1 AND idempotency_key = $2"
                    " AND idempotency_key <> '' AND cause = 0 LIMIT 1",
                    STORE_ARGS(STORE_TEXT(call->team.id), {STORE_TYPE_TEXT, 0, key}), &earlier,
                    &ignored) > 0)
        go_to_owner(destination, OWNED_SANDBOX, store_row(&earlier, 0)->bytes);
}

/* A task that continues another has that one's workspace, unless it names its own. */
static json_t *workspace_of_job(const struct api_call *call)
{
    const char *earlier = json_string_value(json_field(call->body, "continue"));
    json_t *named = json_field(call->body, "workspace");
    _auto_json_ json_t *summary = NULL;
    struct error ignored;

    if (!named && earlier &&
        history_find(&call->tasks->history, call->team.id, earlier, &(struct task_ref){0}, &summary,
                     &ignored) >= 0)
        named = json_field(json_field(summary, "settings"), "workspace");
    return json_incref(named) ?: json_string(JOB_DEFAULT_WORKSPACE);
}

static void for_job(struct api_call *call, struct destination *destination)
{
    _auto_json_ json_t *workspace = workspace_of_job(call);

    place_sandbox(call, json_field(call->body, "sandbox"), destination);
    if (json_is_string(workspace) &&
        !follow_workspace(call, json_string_value(workspace), destination))
        keep_together(call, json_slice(workspace), destination);
}

static void for_mcp(struct api_call *call, struct destination *destination)
{
    const json_t *arguments = json_field(json_field(call->body, "params"), "arguments");
    _auto_free_ char *shared = xasprintf("key-%s", call->key_id); /* as session_open_shared() */
    struct slice session = http_header(call->exchange, MCP_SESSION_HEADER);
    _auto_rows_ struct store_rows rows = {0};
    struct error ignored;

    if (!session.ptr)
        session = slice_of(shared);
    place_sandbox(call, NULL, destination);
    keep_together(call, session, destination);
    if (!follow_workspace(call, json_string_value(json_field(arguments, "workspace")),
                          destination) &&
        store_query(call->store,
                    "SELECT sandbox_id FROM mcp_sessions WHERE team_id = $1 AND id = $2",
                    STORE_ARGS(STORE_TEXT(call->team.id), {STORE_TYPE_TEXT, 0, session}), &rows,
                    &ignored) > 0)
        go_to_owner(destination, OWNED_SANDBOX, store_row(&rows, 0)->bytes);
}

/* A team's builds share their cached steps and uploads, and may start from each other. */
static void for_build(struct api_call *call, struct destination *destination)
{
    _auto_rows_ struct store_rows latest = {0};
    struct error ignored;

    place_sandbox(call, NULL, destination);
    keep_together(call, SLICE("builds"), destination);
    if (store_query(call->store,
                    "SELECT b.id FROM template_builds b JOIN templates t ON t.id = b.template_id"
                    " JOIN nodes n ON n.id = b.node WHERE t.team_id = $1 AND b.snapshot_id = ''"
                    " AND n.state = 0 AND n.isolations <> 0 ORDER BY b.created_ms DESC LIMIT 1",
                    STORE_ARGS(STORE_TEXT(call->team.id)), &latest, &ignored) > 0)
        go_to_owner(destination, OWNED_BUILD, store_row(&latest, 0)->bytes);
}

static void for_workspace(struct api_call *call, struct destination *destination)
{
    place_sandbox(call, NULL, destination);
    /* A sandbox can mount only the workspaces of its own node. */
    keep_together(call, SLICE(JOB_DEFAULT_WORKSPACE), destination);
}

static const struct {
    const char *path;
    void (*find)(struct api_call *call, struct destination *destination);
    size_t body_max;
} makers[] = {
    {"/sandboxes", for_sandbox, API_BODY_MAX}, {"/v2/sandboxes", for_sandbox, API_BODY_MAX},
    {JOB_PATH, for_job, JOB_REQUEST_MAX},      {TASKS_PATH, for_job, JOB_REQUEST_MAX},
    {MCP_PATH, for_mcp, API_BODY_MAX},         {"/v3/templates", for_build, API_BODY_MAX},
    {"/volumes", for_workspace, API_BODY_MAX},
};

/* Sets the call's body if it is JSON of at most `max` bytes. Fails only for lack of room. */
static int peek_json(struct api_call *call, size_t max, struct error *err)
{
    static struct commons large_bodies = COMMONS(LARGE_BODIES_MAX);
    _auto_portion_ struct portion portion = {&large_bodies};
    struct http_exchange *exchange = call->exchange;
    bool crowded = api_body_is_crowded_out(call, &portion);
    bool has_archive = slice_is_nocase(http_header(exchange, "Content-Type"), JOB_WITH_ARCHIVE);
    _auto_wipe_buffer_ struct buffer text = BUFFER(crowded ? SMALL_BODY_MAX : max);

    int r = http_peek_body(exchange, has_archive, &text, err);
    if (r == -EFBIG && crowded)
        return fail(err, -EBUSY, "too many large requests are under way");
    if (r == 0)
        json_parse_request(buffer_slice(&text), &call->body, err);
    return 0;
}

static int find_for_maker(struct api_call *call, struct destination *destination, struct error *err)
{
    struct slice path = call->exchange->request.head.path;

    if (!http_method_is(call->exchange, "POST") && !slice_is(path, MCP_PATH))
        return 0;
    for (size_t i = 0; i < ARRAY_SIZE(makers); i++) {
        if (!slice_is(path, makers[i].path))
            continue;
        if (api_authenticate(call, err) < 0)
            return err->code == -EDQUOT ? err->code : 0;
        if (peek_json(call, makers[i].body_max, err) < 0)
            return err->code;

        _auto_json_ json_t *body = call->body;
        if (body)
            makers[i].find(call, destination);
    }
    return 0;
}

static void find_for_subject(struct api_call *call, enum owned kind, struct slice id,
                             struct destination *destination)
{
    _auto_free_ char *name = slice_dup(id);
    struct error ignored;

    go_to_owner(destination, kind, id);
    /* If the owner is dead, the node that serves this takes over, so it must be fit to. */
    destination->is_placed = call->templates_travel;
    destination->placement.isolation = call->instance->least_isolation;
    /* The control plane takes a workspace's name as well. */
    if (kind == OWNED_WORKSPACE &&
        !slice_starts_with(call->exchange->request.head.path, VOLUME_CONTENT_PREFIX) &&
        api_authenticate(call, &ignored) == 0)
        follow_workspace(call, name, destination);
}

int destination_find(const struct api_call *services, struct http_exchange *exchange,
                     const struct proxy_route *route, struct portion *seat,
                     struct destination *destination, struct error *err)
{
    const struct http_head *head = &exchange->request.head;
    _auto_buffer_ struct buffer node = BUFFER(NODE_ID_SIZE);
    struct api_call call = *services;
    struct slice parts[2];
    struct error ignored;

    call.exchange = exchange;
    call.seat = seat;
    for (size_t i = 0; route->kind == ROUTE_CONTROL_PLANE && i < ARRAY_SIZE(subjects); i++) {
        struct slice rest = head->path;

        if (slice_take_prefix(&rest, subjects[i].prefix) && slice_take_field(&rest, '/', parts)) {
            find_for_subject(&call, subjects[i].kind, parts[0], destination);
            return 0;
        }
    }

    if (route->kind != ROUTE_CONTROL_PLANE)
        find_for_subject(&call, OWNED_SANDBOX, slice_of(route->id), destination);
    else if (url_path_match(head->path, "/v2/templates/*/builds/*", parts, 2))
        go_to_owner(destination, OWNED_BUILD, parts[1]);
    else if (url_path_match(head->path, "/templates/*/files/*", parts, 2))
        go_to_owner(destination, OWNED_TEMPLATE, parts[0]);
    else if (url_path_match(head->path, "/areia/v1/uploads/*/*", parts, 2) &&
             url_query_get(head->query, "node", &node, &ignored) > 0)
        go_to_owner(destination, OWNED_NODE, buffer_slice(&node));
    else
        return find_for_maker(&call, destination, err);
    return 0;
}
