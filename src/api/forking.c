/* The routes that copy a running sandbox: forks, and snapshots. */
#include <errno.h>
#include <string.h>

#include "api/render.h"
#include "api/route.h"
#include "sandbox/pause/fork.h"

#define FORK_TIMEOUT_S 15

static json_t *render_result(const struct api_call *call, const struct fork_result *result)
{
    if (result->child)
        return json_pack("{s:o}", "sandbox", render_sandbox(result->child, call->domain));
    return json_pack("{s:{s:i, s:o}}", "error", "code", api_status_of(result->failure.code),
                     "message", json_from_bytes(slice_of(result->failure.message)));
}

static int fork_sandbox(struct api_call *call, struct error *err)
{
    struct fork_order order = {&call->team, call->key_id, call->workspace_key, FORK_TIMEOUT_S};
    _auto_sandbox_ struct sandbox *sandbox = NULL;
    int64_t count = 1;

    if (api_find_any_sandbox(call, &sandbox, err) < 0 ||
        json_read_int(call->body, "count", 1, FORK_COUNT_MAX, &count, err) < 0 ||
        sandbox_read_timeout(call->body, "timeout", &call->team, &order.timeout_s, err) < 0)
        return err->code;
    if (order.timeout_s == 0)
        return fail(err, -EINVAL, "'timeout' must be at least 1 second");

    order.count = (size_t)count;
    _auto_free_ struct fork_result *results = xcalloc(order.count, sizeof *results);
    if (sandbox_fork(call->sandboxes, sandbox, &order, results, err) < 0)
        return err->code;

    call->reply = json_array();
    for (size_t i = 0; i < order.count; i++) {
        json_array_append_new(call->reply, render_result(call, &results[i]));
        sandbox_release(&results[i].child);
    }
    return 0;
}

/* A template that was given no name is called by its id. */
static json_t *render_snapshot(const struct team *team, const char *id, const char *name,
                               const char *tag)
{
    if (strcmp(name, id) == 0)
        return json_pack("{s:o, s:[]}", "snapshotID", json_sprintf("%s:%s", id, tag), "names");

    json_t *full_name = json_sprintf("%s/%s:%s", team->name, name, tag);
    return json_pack("{s:O, s:[o]}", "snapshotID", full_name, "names", full_name);
}

static int take_snapshot(struct api_call *call, struct error *err)
{
    struct snapshot_order order = {&call->team, .keeps_memory = true};
    _auto_sandbox_ struct sandbox *sandbox = NULL;
    _auto_json_ json_t *tags = NULL;
    struct template_entry template;

    if (api_find_any_sandbox(call, &sandbox, err) < 0 ||
        json_read_text(call->body, "name", &order.name, err) < 0 ||
        json_read_bool(call->body, "memory", &order.keeps_memory, err) < 0 ||
        sandbox_snapshot(call->sandboxes, sandbox, &order, &template, &tags, err) < 0)
        return err->code;
    call->reply = render_snapshot(&call->team, template.id, template.name,
                                  json_string_value(json_array_get(tags, 0)));
    return 0;
}

/* A row for each tag. `name` is "[TEAM/]NAME[:TAG]", where an id may stand for the name. */
static int list_snapshots(struct api_call *call, struct error *err)
{
    struct slice name = json_slice(json_field(call->query, "name")), tag = name, team;
    _auto_rows_ struct store_rows rows = {0};
    const char *source = "", *after = "";
    int64_t limit = API_PAGE_MAX;

    if (json_read_text(call->query, "sandboxID", &source, err) < 0 ||
        json_read_text(call->query, "nextToken", &after, err) < 0 ||
        json_read_int(call->query, "limit", 1, API_PAGE_MAX, &limit, err) < 0)
        return err->code;
    if (slice_take_until(&tag, '/', &team) && !slice_is(team, call->team.name))
        limit = -1; /* another team's: none */
    slice_take_field(&tag, ':', &name);

    _auto_free_ char *wanted_name = slice_dup(name), *wanted_tag = slice_dup(tag);
    if (store_query(
            call->store,
            "SELECT t.id, t.name, g.tag, t.id || ':' || g.tag AS place FROM saved_states v"
            " JOIN template_builds b ON b.snapshot_id = v.id"
            " JOIN template_tags g ON g.build_id = b.id"
            " JOIN templates t ON t.id = b.template_id"
            " WHERE v.team_id = $1 AND $2 IN ('', v.sandbox_id) AND $3 IN ('', t.id, t.name)"
            " AND $4 IN ('', g.tag) AND t.id || ':' || g.tag > $5 ORDER BY place LIMIT $6",
            STORE_ARGS(STORE_TEXT(call->team.id), STORE_TEXT(source), STORE_TEXT(wanted_name),
                       STORE_TEXT(wanted_tag), STORE_TEXT(after), STORE_INT(limit + 1)),
            &rows, err) < 0)
        return err->code;

    call->reply = json_array();
    for (size_t i = 0; i < rows.count && (int64_t)i < limit; i++) {
        const struct store_value *row = store_row(&rows, i);

        json_array_append_new(call->reply, render_snapshot(&call->team, row[0].bytes.ptr,
                                                           row[1].bytes.ptr, row[2].bytes.ptr));
        if ((int64_t)i + 1 == limit && i + 1 < rows.count)
            slice_copy(row[3].bytes, call->next_token, sizeof call->next_token);
    }
    return 0;
}

const struct api_route forking_routes[] = {
    {"POST", "/sandboxes/{}/fork", 201, fork_sandbox},
    {"POST", "/sandboxes/{}/snapshots", 201, take_snapshot},
    {"GET", "/snapshots", 200, list_snapshots},
    {0},
};
