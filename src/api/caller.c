/* Who is calling: the holder of an API key, or of a console session that stands for one. */
#include <errno.h>
#include <string.h>

#include "api/origin.h"
#include "api/route.h"
#include "api/trace.h"
#include "store/audit.h"
#include "store/console_session.h"
#include "store/made_key.h"

struct slice api_bearer(const struct http_exchange *exchange)
{
    struct slice token = http_header(exchange, "Authorization"), scheme;

    return slice_take_field(&token, ' ', &scheme) && slice_is_nocase(scheme, "Bearer") ? token
                                                                                       : SLICE("");
}

struct slice api_credential(const struct http_exchange *exchange)
{
    struct slice key = http_header(exchange, "X-API-Key");

    return key.len ? key : api_bearer(exchange);
}

static int find_holder(struct api_call *call, struct error *err)
{
    struct slice credential = api_credential(call->exchange);

    if (!slice_starts_with(credential, CONSOLE_TOKEN_PREFIX))
        return key_holder_find(call->store, credential, &call->holder, err);
    return origin_check_caller(&call->exchange->request.head, call->domain, err)
               ?: console_session_find(call->store, credential, &call->holder, err);
}

int api_take_seat(const struct api_call *call, const char *team_id, struct error *err)
{
    if (call->seat && !portion_take(call->seat, team_id, 1))
        return fail(err, -EDQUOT, "the team has too many requests open");
    return 0;
}

int api_authenticate(struct api_call *call, struct error *err)
{
    if (find_holder(call, err) < 0 || api_take_seat(call, call->holder.team.id, err) < 0) {
        /* Whoever is refused holds neither memory nor a connection with a body. */
        call->exchange->closes |= call->exchange->request.head.body_length != 0;
        return err->code;
    }
    call->team = call->holder.team;
    audit_set_actor("key", call->holder.key_id);
    if (call->trace)
        memcpy(call->trace->team, call->team.name, sizeof call->trace->team);
    return made_key_payer(call->store, &call->holder, call->key_id, err);
}
