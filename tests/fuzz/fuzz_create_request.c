/* Whatever is accepted as a create request is within the team's limits, and its template's name
 * is safe in a path. The same input also serves as the query of a listing. */
#include <stdlib.h>
#include <string.h>

#include "api/query.h"
#include "sandbox/ingress.h"
#include "sandbox/request.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct team team = {.limits = team_default_limits};
    _auto_json_ json_t *body = NULL, *pairs = json_object();
    struct sandbox sandbox = {0};
    struct error err;
    int64_t unix_ms;

    if (json_parse_object((struct slice){(const char *)data, size}, &body, &err) < 0)
        return 0;
    query_read_pairs(body, "pairs", pairs, &err);
    query_read_time(body, "time", &unix_ms, &err);

    _auto_request_ struct sandbox_request request = {.team = &team, .body = body, .timeout_s = 1};
    if (sandbox_request_parse(&request, &err) < 0)
        return 0;

    ingress_apply(request.ingress, &sandbox);
    if (request.timeout_s < 1 || request.timeout_s > team.limits.timeout_s ||
        request.spec.size.cpu > team.limits.cpu ||
        request.spec.size.memory_mb > team.limits.memory_mb ||
        strchr(request.spec.template_name, '/') || strpbrk(sandbox.mask_request_host, "\r\n "))
        abort();
    return 0;
}
