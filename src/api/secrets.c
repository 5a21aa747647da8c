/* E2B's /secrets routes. */
#include <errno.h>
#include <stdio.h>

#include "api/node.h"
#include "api/route.h"
#include "sandbox/network.h"
#include "vault/secret.h"

static int read_change(const json_t *body, struct secret_change *change, struct error *err)
{
    if (json_require(body, "value", err) < 0 ||
        json_read_text(body, "value", &change->value, err) < 0 ||
        json_read_text_map(body, "metadata", &change->metadata, err) < 0)
        return err->code;
    return 0;
}

/* Also after a failure, which may have come when the change was already made. */
static int refresh_sandboxes(struct api_call *call, int result)
{
    if (result != -ENOENT && result != -EINVAL) {
        network_refresh_secrets(call->network, call->team.id);
        peers_refresh_secrets(call);
    }
    return result;
}

static int create_secret(struct api_call *call, struct error *err)
{
    struct secret_change change = {0};
    const char *name = "";

    if (json_require(call->body, "name", err) < 0 ||
        json_read_text(call->body, "name", &name, err) < 0 ||
        json_read_bool(call->body, "randomizedPlaceholder", &change.randomized, err) < 0 ||
        read_change(call->body, &change, err) < 0)
        return err->code;
    return refresh_sandboxes(
        call, secret_create(call->vault, call->team.id, name, &change, &call->reply, err));
}

static int list_secrets(struct api_call *call, struct error *err)
{
    int64_t limit = API_PAGE_MAX;
    const char *after = "";

    if (json_read_int(call->query, "limit", 1, API_PAGE_MAX, &limit, err) < 0 ||
        json_read_text(call->query, "nextToken", &after, err) < 0 ||
        secret_list(call->vault, call->team.id, after, limit + 1, &call->reply, err) < 0)
        return err->code;

    if (json_array_remove(call->reply, (size_t)limit) == 0) {
        const json_t *last = json_array_get(call->reply, (size_t)limit - 1);
        (void)snprintf(call->next_token, sizeof call->next_token, "%s",
                       json_slice(json_field(last, "name")).ptr);
    }
    return 0;
}

static int get_secret(struct api_call *call, struct error *err)
{
    int r = secret_describe(call->vault, call->team.id, call->arguments[0], &call->reply, err);

    if (slice_is_nocase(json_slice(json_field(call->query, "includePlaceholder")), "false"))
        json_object_del(call->reply, "placeholder");
    return r;
}

static int update_secret(struct api_call *call, struct error *err)
{
    struct secret_change change = {0};

    int r = read_change(call->body, &change, err);
    if (r == 0)
        r = secret_update(call->vault, call->team.id, call->arguments[0], &change, &call->reply,
                          err);
    json_object_del(call->reply, "placeholder");
    return refresh_sandboxes(call, r);
}

static int delete_secret(struct api_call *call, struct error *err)
{
    return refresh_sandboxes(call,
                             secret_delete(call->vault, call->team.id, call->arguments[0], err));
}

const struct api_route secret_routes[] = {
    {"POST", "/secrets", 201, create_secret},      {"GET", "/secrets", 200, list_secrets},
    {"GET", "/secrets/{}", 200, get_secret},       {"POST", "/secrets/{}", 200, update_secret},
    {"DELETE", "/secrets/{}", 204, delete_secret}, {0},
};
