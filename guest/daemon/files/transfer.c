#include "daemon/files/transfer.h"

#include <errno.h>

#include "daemon/path.h"
#include "daemon/sandbox.h"
#include "http/url.h"

int transfer_read_query(const struct http_exchange *exchange, struct transfer_target *target,
                        struct error *err)
{
    _auto_buffer_ struct buffer user = BUFFER(KIB), path = BUFFER(PATH_MAX);
    struct slice query = exchange->request.head.query;

    int r = url_query_get(query, "username", &user, err);
    if (r < 0 || (r = url_query_get(query, "path", &path, err)) < 0 ||
        (r = sandbox_account(buffer_text(&user), &target->account, err)) < 0)
        return r;
    target->has_path = path.len > 0;
    return path_resolve(buffer_text(&path), &target->account, target->path, err);
}

int transfer_status(int code)
{
    switch (-code) {
    case EINVAL:
    case EBADMSG:
    case ECONNRESET:
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case ENOTDIR:
        return 400;
    case EKEYREJECTED:
        return 401;
    case EACCES:
    case EPERM:
    case EROFS:
        return 403;
    case ENOENT:
        return 404;
    case ETIMEDOUT:
        return 408;
    case EFBIG:
        return 413;
    case ENOSPC:
    case EDQUOT:
    case ENOMEM:
        return 507;
    default:
        return 500;
    }
}
