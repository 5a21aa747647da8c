#include "sandbox/network/publish.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "cluster/cluster.h"
#include "sandbox/network/request.h"
#include "sandbox/network/saved.h"
#include "sandbox/retry.h"

#define CEILING_POLL_MS 1000

void publish_removal(struct network *network, const char *id)
{
    channel_send(&network->channel, json_pack("{ss ss}", "type", "remove", "id", id));
}

static void withhold(struct network *network, const char *id, const struct error *err)
{
    log_error("sandbox %s has no network: %s", id, err->message);
    publish_removal(network, id);
    if (err->code == -EIO || err->code == -EBUSY || err->code == -EAGAIN)
        publish_later(id);
}

static bool all_were_given(const struct network *network, const char *team_id, const char *ceiling)
{
    return slice_is(json_slice(json_field(network->ceilings, team_id)), ceiling);
}

static int send_document(struct network *network, const char *id, const char *team_id,
                         json_t *document, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(network->store, "SELECT max_network FROM teams WHERE id = $1",
                        STORE_ARGS(STORE_TEXT(team_id)), &rows, err);
    if (r <= 0)
        return r < 0 ? r : fail(err, -ENOENT, "its team is gone");

    /* The ceiling may change back before the watcher looks, which must not pass for no change. */
    const char *ceiling = store_row(&rows, 0)->bytes.ptr;
    if (!all_were_given(network, team_id, ceiling))
        json_object_del(network->ceilings, team_id);

    json_t *policy = json_copy(document);
    json_object_set_new(policy, "ceiling", json_string(ceiling));
    _auto_json_ json_t *message =
        json_pack("{ss ss so}", "type", "set", "id", id, "policy", policy);
    if (json_dumpb(message, NULL, 0, JSON_COMPACT) >= LINK_MESSAGE_MAX)
        return fail(err, -EFBIG, "its secrets have grown too large");
    channel_send(&network->channel, take_ptr(&message));
    return 0;
}

void publish_document(struct network *network, const char *id, const char *team_id,
                      json_t *document)
{
    struct error err;

    if (send_document(network, id, team_id, document, &err) < 0)
        withhold(network, id, &err);
}

void publish_saved(struct network *network, const char *id, const char *team_id)
{
    _auto_json_ json_t *request = NULL;
    struct error err;

    if (saved_load(network, id, &request, &err) < 0) {
        withhold(network, id, &err);
        return;
    }
    _auto_json_ json_t *document = request_resolve(request, network->vault, team_id);
    publish_document(network, id, team_id, document);
}

/* `subject` is the id of a team or a sandbox, or "" for all. */
static int publish_selected(struct network *network, const char *subject, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(
        network->store,
        "SELECT s.id, s.team_id FROM sandboxes s JOIN sandbox_networks ON sandbox_id = s.id"
        " WHERE node = $2 AND cause = 0 AND request IS NOT NULL AND suspended = 0"
        " AND ($1 = '' OR s.team_id = $1 OR s.id = $1)",
        STORE_ARGS(STORE_TEXT(subject), STORE_TEXT(node_self())), &rows, err);
    for (size_t i = 0; i < rows.count; i++)
        publish_saved(network, store_row(&rows, i)[0].bytes.ptr, store_row(&rows, i)[1].bytes.ptr);
    return r;
}

int publish_team(struct network *network, const char *team_id, struct error *err)
{
    return publish_selected(network, team_id, err);
}

static int publish_again(struct sandboxes *all, const char *id, int64_t unused, struct error *err)
{
    struct network *network = sandboxes_network(all);
    WITH_LOCK(&network->channel.lock);

    (void)unused;
    return publish_selected(network, id, err);
}

void publish_later(const char *id)
{
    retry_later(publish_again, id, 0);
}

int publish_everything(void *context, struct error *err)
{
    struct network *network = context;

    int r = publish_team(network, "", err);
    if (r >= 0)
        channel_send(&network->channel, json_pack("{ss}", "type", "sweep"));
    return r;
}

int publish_await_effect(struct network *network, struct error *err)
{
    _auto_json_ json_t *reply = NULL;

    int r = channel_call(&network->channel, json_object(), &reply, err);
    if (r == -ENOTCONN && (r = channel_await(&network->channel, err)) >= 0)
        r = channel_call(&network->channel, json_object(), &reply, err);
    return r;
}

static int follow_ceilings(struct network *network, struct error *err)
{
    WITH_LOCK(&network->channel.lock);
    _auto_free_ struct team *teams = NULL;

    int count = team_list(network->store, &teams, err);
    for (int i = 0; i < count; i++) {
        const char *id = teams[i].id, *ceiling = teams[i].limits.network;
        if (all_were_given(network, id, ceiling))
            continue;

        json_object_set_new(network->ceilings, id, json_string(ceiling));
        if (publish_team(network, id, err) < 0) {
            json_object_del(network->ceilings, id);
            return err->code;
        }
    }
    return count;
}

static void *watch_ceilings(void *network)
{
    struct error err;

    for (;;) {
        if (follow_ceilings(network, &err) < 0)
            log_error("pass network ceilings on to running sandboxes: %s", err.message);
        clock_sleep_ms(CEILING_POLL_MS);
    }
    return NULL;
}

int publish_watch_ceilings(struct network *network, struct error *err)
{
    int r = thread_start(watch_ceilings, network, NULL);
    return r < 0 ? fail_code(err, r, "start watching network ceilings") : 0;
}
