/* From a handler's result to the response. */
#include <errno.h>

#include "api/route.h"
#include "base/log.h"

#define REPLY_MAX (64 * MIB)

int api_status_of(int code)
{
    switch (-code) {
    case EINVAL:
        return 400;
    case EACCES:
        return 401;
    case EKEYEXPIRED:
        return 402;
    case EPERM:
        return 403;
    case ENOENT:
    case ESRCH:
        return 404;
    case EBADRQC:
        return 405;
    case EEXIST:
    case ETXTBSY:
        return 409;
    case EFBIG:
        return 413;
    case EDQUOT:
        return 429;
    case ENOSYS:
        return 501;
    case ENOSPC:
        return 507;
    case EBUSY:
    case EAGAIN:
    case ETIMEDOUT:
    case ECONNREFUSED:
    case ECONNRESET:
        return 503;
    default:
        return 500;
    }
}

void api_respond(struct api_call *call, int status)
{
    _auto_buffer_ struct buffer body = BUFFER(REPLY_MAX);

    if (*call->next_token)
        http_add_header(call->exchange, "X-Next-Token", "%s", call->next_token);
    if (call->reply)
        json_append(&body, call->reply);
    http_respond(call->exchange, status, call->reply ? "application/json" : NULL,
                 buffer_slice(&body));
}

void api_advise_retry(struct http_exchange *exchange, int status)
{
    if (status == 429 || status == 503)
        http_add_header(exchange, "Retry-After", "1");
}

void api_respond_failure(struct http_exchange *exchange, const struct error *err)
{
    int status = api_status_of(err->code);

    if (status == 500)
        log_error("%s", err->message);
    if (exchange->progress == RESPONSE_STARTED)
        http_abort(exchange);
    if (exchange->progress != RESPONSE_NONE)
        return;
    api_advise_retry(exchange, status);
    http_respond_error(exchange, status, "%s", err->message);
}
