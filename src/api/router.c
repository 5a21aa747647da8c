#include "api/router.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "api/node.h"
#include "api/trace.h"
#include "base/encoding.h"
#include "base/utf8.h"
#include "http/url.h"
#include "supervisor_client/client.h"
#include "workspace/workspace.h"

/* The first match wins: "/sandboxes/metrics" must come before "/sandboxes/{}". */
static const struct api_route *const tables[] = {
    telemetry_routes,      sandbox_routes, pausing_routes, forking_routes, listing_routes,
    secret_routes,         network_routes, volume_routes,  receipt_routes, monitoring_routes,
    credit_routes,         mcp_routes,     model_routes,   task_routes,    template_routes,
    template_build_routes, peer_routes,    key_routes,     console_routes, document_routes,
};

/* The parts of E2B's API that a client may ask for in vain. Each covers the paths below it. */
static const struct {
    const char *path, *feature;
} missing[] = {
    {"/templates/{}/tags/{}", "history of tags"},
    {"/teams", "logins (set E2B_API_KEY; see `areia team`)"},
};

void api_call_free(struct api_call *call)
{
    for (size_t i = 0; i < API_PATH_ARGUMENTS_MAX; i++)
        free(call->arguments[i]);
    json_decref(call->query);
    api_release_body(call);
    json_decref(call->reply);
}

/* Takes the pattern's segments off the front of `path`. */
static bool take_pattern(struct slice *path, const char *pattern,
                         struct slice arguments[static API_PATH_ARGUMENTS_MAX])
{
    struct slice wanted = slice_of(pattern), segment, expected;
    size_t count = 0;

    while (slice_take_field(&wanted, '/', &expected)) {
        if (!slice_take_field(path, '/', &segment))
            return false;
        if (slice_is(expected, "{}") && segment.len && count < API_PATH_ARGUMENTS_MAX)
            arguments[count++] = segment;
        else if (!slice_equal(segment, expected))
            return false;
    }
    return true;
}

static int refuse_path(struct slice method, struct slice path, struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(missing); i++) {
        struct slice rest = path, unused[API_PATH_ARGUMENTS_MAX];

        if (take_pattern(&rest, missing[i].path, unused))
            return fail(err, -ENOSYS, "not supported: this server has no %s", missing[i].feature);
    }
    return fail(err, -ENOENT, "there is no route %.*s %.*s", SLICE_ARG(method), SLICE_ARG(path));
}

static const struct api_route *find_route(struct slice method, struct slice path,
                                          struct slice arguments[static API_PATH_ARGUMENTS_MAX],
                                          struct error *err)
{
    bool path_exists = false;

    for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
        for (const struct api_route *route = tables[i]; route->path; route++) {
            struct slice rest = path;

            memset(arguments, 0, API_PATH_ARGUMENTS_MAX * sizeof *arguments);
            if (!take_pattern(&rest, route->path, arguments) || rest.len)
                continue;
            if (slice_is(method, route->method))
                return route;
            path_exists = true;
        }
    }
    if (path_exists)
        fail(err, -EBADRQC, "%.*s is not allowed on %.*s", SLICE_ARG(method), SLICE_ARG(path));
    else
        refuse_path(method, path, err);
    return NULL;
}

static int decode(struct slice encoded, bool plus_is_space, char **ret_text, struct error *err)
{
    _auto_buffer_ struct buffer text = BUFFER(encoded.len + 1);

    if (!percent_decode(&text, encoded, plus_is_space) || !utf8_is_valid(buffer_slice(&text)) ||
        strlen(buffer_text(&text)) != text.len)
        return fail(err, -EINVAL, "the URL is not percent-encoded UTF-8 without NUL");
    *ret_text = xstrdup(buffer_text(&text));
    return 0;
}

static int parse_query(struct slice query, json_t *parameters, struct error *err)
{
    for (struct slice raw_name, raw_value; url_query_next(&query, &raw_name, &raw_value);) {
        _auto_free_ char *name = NULL, *value = NULL;

        if (decode(raw_name, true, &name, err) < 0 || decode(raw_value, true, &value, err) < 0)
            return err->code;

        /* A list may be written either way. */
        const char *earlier = json_string_value(json_object_get(parameters, name));
        json_object_set_new(parameters, name,
                            earlier ? json_sprintf("%s,%s", earlier, value) : json_string(value));
    }
    return 0;
}

/* Sandboxes can be made as long as the supervisor answers. */
static int check_health(struct api_call *call, struct error *err)
{
    struct sandbox_status status;

    call->trace->method = "GET";
    call->trace->route = "/health";
    int r = supervisor_next(call->instance, "", &status, err);
    if (r < 0 && r != -ESRCH)
        return fail(err, -EAGAIN, "the supervisor does not answer");
    call->reply = json_pack("{s:s, s:s}", "status", "ok", "version", AREIA_VERSION);
    api_respond(call, 200);
    return 0;
}

static int dispatch(struct api_call *call, struct error *err)
{
    const struct http_head *head = &call->exchange->request.head;
    struct slice query = head->target, path = {0}, arguments[API_PATH_ARGUMENTS_MAX];

    slice_take_field(&query, '?', &path);
    if (slice_is(path, "/health") &&
        (slice_is(head->method, "GET") || slice_is(head->method, "HEAD")))
        return check_health(call, err);

    const struct api_route *route = find_route(head->method, path, arguments, err);
    if (!route)
        return err->code;
    call->trace->method = route->method;
    call->trace->route = route->path;
    if (!route->checks_caller && api_authenticate(call, err) < 0)
        return err->code;

    for (size_t i = 0; i < API_PATH_ARGUMENTS_MAX && arguments[i].len; i++)
        if (decode(arguments[i], false, &call->arguments[i], err) < 0)
            return err->code;

    call->idempotency_key = http_header(call->exchange, "Idempotency-Key");
    call->workspace_key = http_header(call->exchange, WORKSPACE_KEY_HEADER);
    call->query = json_object();
    if (parse_query(query, call->query, err) < 0)
        return err->code;
    if (route->serve)
        return route->serve(call, err);

    int r = api_read_body(call, err);
    if (r >= 0)
        r = route->handle(call, err);
    if (r >= 0)
        api_respond(call, route->status);
    return r;
}

void router_serve(struct api_call *call)
{
    struct error err;

    int r = dispatch(call, &err);
    if (r < 0) {
        err.code = r;
        api_respond_failure(call->exchange, &err);
    }
}
