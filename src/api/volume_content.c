#include "api/volume_content.h"

#include <errno.h>
#include <sodium.h>

#include "api/api.h"
#include "api/origin.h"
#include "contract/guest.h"
#include "http/relay.h"
#include "http/url.h"
#include "workspace/keeper.h"

#define IDLE_MS 120000 /* a checkpoint holds writers up */

void volume_token(const struct seed *seed, const char *id, char ret_token[static SEED_TEXT_SIZE])
{
    seed_derive_text(seed, "token", slice_of(id), ret_token);
}

/* The token comes first, so that without it nobody learns whether a volume exists. */
static int authorize(const struct api_call *services, const struct http_exchange *exchange,
                     struct workspace *ret_workspace, struct error *err)
{
    struct slice given = http_header(exchange, "Authorization"), segments[2];
    char id[WORKSPACE_ID_SIZE], token[SEED_TEXT_SIZE];

    if (!url_path_match(exchange->request.head.path, VOLUME_CONTENT_PREFIX "*/*", segments, 2) ||
        !slice_copy(segments[0], id, sizeof id))
        return fail(err, -ENOENT, "there is no such route");

    volume_token(services->volume_seed, id, token);
    if (!slice_take_prefix(&given, "Bearer ") || given.len != sizeof token - 1 ||
        sodium_memcmp(given.ptr, token, given.len) != 0)
        return fail(err, -EACCES, "the volume's token is missing or wrong");
    return catalogue_load(services->store, id, ret_workspace, err);
}

static void confine(struct http_head *response, void *exchange)
{
    origin_confine(exchange, response);
}

static int relay(const struct api_call *services, struct http_exchange *exchange, struct error *err)
{
    _auto_keeper_visit_ struct keeper_visit visit = NO_VISIT;
    struct http_head *head = &exchange->request.head;
    struct workspace workspace;

    if (authorize(services, exchange, &workspace, err) < 0 ||
        api_take_seat(services, workspace.team_id, err) < 0 ||
        keeper_visit(services->workspaces, &workspace, http_header(exchange, WORKSPACE_KEY_HEADER),
                     &visit, err) < 0)
        return err->code;

    http_head_remove(head, "Authorization");
    http_head_remove(head, "X-API-Key");
    http_head_remove(head, WORKSPACE_KEY_HEADER);
    if (!http_head_set(head, "E2b-Sandbox-Port", SLICE(GUEST_VOLUME_PORT)))
        return fail(err, -EINVAL, "the request has too many headers");

    struct http_relay passage = {&visit.stream, IDLE_MS, confine, .context = exchange};
    if (http_relay(exchange, &passage, err) < 0)
        return fail(err, -EAGAIN, "workspace '%s': %s", workspace.name, err->message);
    return 0;
}

void volume_content_serve(const struct api_call *services, struct http_exchange *exchange)
{
    struct error err;

    int r = relay(services, exchange, &err);
    if (r >= 0 || exchange->progress != RESPONSE_NONE)
        return;
    api_advise_retry(exchange, api_status_of(r));
    http_respond_named_error(exchange, api_status_of(r), err.message);
}
