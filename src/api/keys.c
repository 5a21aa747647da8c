/* The routes for a team's own keys, and for the console's sessions. */
#include <errno.h>

#include "api/origin.h"
#include "api/route.h"
#include "store/console_session.h"
#include "store/made_key.h"

static int list_keys(struct api_call *call, struct error *err)
{
    call->reply = json_array();
    return made_key_list(call->store, call->team.id, call->reply, err);
}

static int create_key(struct api_call *call, struct error *err)
{
    char key[API_KEY_SIZE], id[API_KEY_ID_SIZE];
    const char *label = "";

    api_key_generate(key);
    api_key_id(slice_of(key), id);
    if (json_read_text(call->body, "label", &label, err) < 0 ||
        made_key_add(call->store, &call->holder, key, label, err) < 0)
        return err->code;
    call->reply = json_pack("{s:s, s:s, s:s}", "id", id, "label", label, "key", key);
    return 0;
}

static int revoke_key(struct api_call *call, struct error *err)
{
    return made_key_revoke(call->store, &call->holder, call->arguments[0], err);
}

static bool has_session(const struct api_call *call)
{
    return slice_starts_with(api_credential(call->exchange), CONSOLE_TOKEN_PREFIX);
}

static json_t *render_session(const char *member, const struct console_session *session)
{
    return json_pack("{s:s, s:o}", member, session->token, "expiresAt",
                     json_from_time(session->expires_unix_ms));
}

static int create_link(struct api_call *call, struct error *err)
{
    struct console_session link;

    if (has_session(call))
        return fail(err, -EPERM, "a link is made with an API key, and not with a session");
    if (origin_check_host(&call->exchange->request.head, call->domain, err) < 0 ||
        console_session_offer(call->store, &call->holder, &link, err) < 0)
        return err->code;
    call->reply = render_session("code", &link);
    return 0;
}

/* The code comes in a header, so that no stranger's body is read. */
static int start_session(struct api_call *call, struct error *err)
{
    struct console_session session;

    if (origin_check_caller(&call->exchange->request.head, call->domain, err) < 0 ||
        console_session_start(call->store, api_credential(call->exchange), &session, err) < 0)
        return err->code;
    call->reply = render_session("token", &session);
    api_respond(call, 201);
    return 0;
}

static int show_session(struct api_call *call, struct error *err)
{
    (void)err;
    call->reply = json_pack("{s:s, s:s, s:b, s:s, s:s}", "team", call->team.name, "keyID",
                            call->holder.key_id, "makesKeys", !*call->holder.maker_id, "domain",
                            call->domain, "version", AREIA_VERSION);
    return 0;
}

static int end_session(struct api_call *call, struct error *err)
{
    if (!has_session(call))
        return fail(err, -EINVAL, "this is an API key, and not a session");
    return console_session_end(call->store, api_credential(call->exchange), err);
}

const struct api_route key_routes[] = {
    {"GET", "/areia/v1/keys", 200, list_keys},
    {"POST", "/areia/v1/keys", 201, create_key},
    {"DELETE", "/areia/v1/keys/{}", 204, revoke_key},
    {"POST", "/areia/v1/console/links", 201, create_link},
    {"POST", "/areia/v1/console/session", .serve = start_session, .checks_caller = true},
    {"GET", "/areia/v1/console/session", 200, show_session},
    {"DELETE", "/areia/v1/console/session", 204, end_session},
    {0},
};
