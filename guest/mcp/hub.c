#include "mcp/hub.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/thread.h"

#define PAGES_MAX 1000

static const char *const revisions[] = {NEWEST_REVISION, "2025-06-18", "2025-03-26", "2024-11-05"};

/* What servers list. Each item is known by its `key`, which `use` takes. */
static struct kind {
    const char *capability, *list, *member, *key, *use;
    json_t *routes; /* from the latest listing: key -> [server's index, its own key] */
} kinds[] = {
    {"tools", "tools/list", "tools", "name", "tools/call"},
    {"prompts", "prompts/list", "prompts", "name", "prompts/get"},
    {"resources", "resources/list", "resources", "uri", "resources/read"},
    {"resources", "resources/templates/list", "resourceTemplates", "uriTemplate", ""},
};
static pthread_mutex_t routes_lock = PTHREAD_MUTEX_INITIALIZER;

static bool is_named(const struct kind *kind)
{
    return strcmp(kind->key, "name") == 0;
}

static json_t *initialize(const struct hub *hub, const struct mcp_message *request)
{
    struct slice wanted = json_slice(json_field(request->params, "protocolVersion"));
    json_t *capabilities = json_pack("{s:{}}", "tools");
    const char *revision = NEWEST_REVISION;

    for (size_t i = 0; i < ARRAY_SIZE(revisions); i++)
        if (slice_is(wanted, revisions[i]))
            revision = revisions[i];
    for (size_t k = 0; k < ARRAY_SIZE(kinds); k++)
        for (size_t i = 0; i < hub->count; i++)
            if (upstream_offers(hub->upstreams[i], kinds[k].capability))
                json_object_set_new(capabilities, kinds[k].capability, json_object());
    return rpc_result(request->id, json_pack("{s:s, s:o, s:{s:s, s:s}}", "protocolVersion",
                                             revision, "capabilities", capabilities, "serverInfo",
                                             "name", MCP_GATEWAY_NAME, "version", AREIA_VERSION));
}

/* Appends the items of all pages. A server that answers with an error has no more. */
static int fetch(struct upstream *upstream, const struct kind *kind, struct caller *caller,
                 json_t *items, struct error *err)
{
    _auto_json_ json_t *params = json_object();

    for (int page = 0; page < PAGES_MAX; page++) {
        _auto_json_ json_t *response = NULL;

        if (upstream_call(upstream, kind->list, params, caller, &response, err) < 0)
            return err->code;

        json_t *result = json_field(response, "result"), *cursor = json_field(result, "nextCursor");
        json_array_extend(items, json_field(result, kind->member));
        if (!cursor)
            return 0;
        json_object_set(params, "cursor", cursor);
    }
    return fail(err, -EFBIG, "MCP server '%s' lists more than %d pages", upstream_name(upstream),
                PAGES_MAX);
}

/* A name that an earlier server has taken gets this one's in front. A URI cannot be changed. */
static bool add_route(const struct hub *hub, size_t index, const struct kind *kind, json_t *item,
                      json_t *routes)
{
    _auto_json_ json_t *own = json_incref(json_field(item, kind->key));

    if (!json_is_string(own))
        return false;
    for (;;) {
        const char *key = json_string_value(json_field(item, kind->key));

        if (!json_object_get(routes, key))
            return json_object_set_new(routes, key, json_pack("[I, O]", (json_int_t)index, own)) ==
                   0;
        if (!is_named(kind))
            return false;
        json_object_set_new(item, kind->key,
                            json_sprintf("%s_%s", upstream_name(hub->upstreams[index]), key));
    }
}

/* Fails if any server does: a partial list would move names from one server to another. */
static int list_all(const struct hub *hub, struct kind *kind, struct caller *caller, json_t *all,
                    struct error *err)
{
    _auto_json_ json_t *routes = json_object();

    for (size_t i = 0; i < hub->count; i++) {
        _auto_json_ json_t *items = json_array();

        if (upstream_offers(hub->upstreams[i], kind->capability) &&
            fetch(hub->upstreams[i], kind, caller, items, err) < 0)
            return err->code;
        for (size_t n = 0; n < json_array_size(items); n++)
            if (add_route(hub, i, kind, json_array_get(items, n), routes))
                json_array_append(all, json_array_get(items, n));
    }

    WITH_LOCK(&routes_lock);
    json_decref(kind->routes);
    kind->routes = take_ptr(&routes);
    return 0;
}

static json_t *list(const struct hub *hub, struct kind *kind, const struct mcp_message *request,
                    struct caller *caller)
{
    _auto_json_ json_t *all = json_array();
    struct error err;

    if (list_all(hub, kind, caller, all, &err) < 0)
        return rpc_failure(request->id, RPC_INTERNAL_ERROR, "%s", err.message);
    return rpc_result(request->id, json_pack("{s:O}", kind->member, all));
}

static json_t *find_route(const struct kind *kind, const char *key)
{
    WITH_LOCK(&routes_lock);
    return json_deep_copy(json_object_get(kind->routes, key));
}

static json_t *forward(struct upstream *upstream, const struct mcp_message *request,
                       struct caller *caller)
{
    json_t *response = NULL;
    struct error err;

    if (upstream_call(upstream, request->method, request->params, caller, &response, &err) < 0)
        return rpc_failure(request->id, RPC_INTERNAL_ERROR, "%s", err.message);
    json_object_set(response, "id", request->id);
    return response;
}

/* For a URI that is not listed, as those of templates are not. NULL if there is nobody to ask. */
static json_t *ask_each(const struct hub *hub, const struct kind *kind,
                        const struct mcp_message *request, struct caller *caller)
{
    json_t *response = NULL;

    for (size_t i = 0; i < hub->count && !json_field(response, "result"); i++)
        if (upstream_offers(hub->upstreams[i], kind->capability)) {
            json_decref(response);
            response = forward(hub->upstreams[i], request, caller);
        }
    return response;
}

static json_t *use(const struct hub *hub, struct kind *kind, const struct mcp_message *request,
                   struct caller *caller)
{
    const char *key = json_string_value(json_field(request->params, kind->key)) ?: "";
    _auto_json_ json_t *route = find_route(kind, key), *unused = json_array();
    struct error err;

    if (!route && is_named(kind)) {
        if (list_all(hub, kind, caller, unused, &err) < 0)
            return rpc_failure(request->id, RPC_INTERNAL_ERROR, "%s", err.message);
        route = find_route(kind, key);
    }
    if (!route)
        return (is_named(kind) ? NULL : ask_each(hub, kind, request, caller))
                   ?: rpc_failure(request->id, RPC_INVALID_PARAMS,
                                  "no server has '%.200s' among its %s", key, kind->member);

    json_object_set(request->params, kind->key, json_array_get(route, 1));
    return forward(hub->upstreams[json_integer_value(json_array_get(route, 0))], request, caller);
}

json_t *hub_answer(const struct hub *hub, const struct mcp_message *request, struct caller *caller)
{
    if (strcmp(request->method, "initialize") == 0)
        return initialize(hub, request);
    if (strcmp(request->method, "ping") == 0)
        return rpc_result(request->id, json_object());

    for (struct kind *kind = kinds; kind < kinds + ARRAY_SIZE(kinds); kind++) {
        if (strcmp(request->method, kind->list) == 0)
            return list(hub, kind, request, caller);
        if (*kind->use && strcmp(request->method, kind->use) == 0)
            return use(hub, kind, request, caller);
    }
    /* For "server/discover" too, which leads a newer client to the handshake. */
    return rpc_failure(request->id, RPC_METHOD_NOT_FOUND, "there is no method '%.100s'",
                       request->method);
}
