#include "api/proxy_route.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "api/origin.h"
#include "api/proxy_access.h"
#include "base/random.h"
#include "http/url.h"

static bool parse_id(struct slice text, struct proxy_route *route)
{
    return text.len > 0 && slice_copy(text, route->id, sizeof route->id) &&
           strspn(route->id, RANDOM_ALPHANUMERIC) == text.len;
}

static bool parse_port(struct slice text, struct proxy_route *route)
{
    int64_t port;
    if (!slice_to_int(text, 1, UINT16_MAX, &port))
        return false;

    route->port = (uint16_t)port;
    return true;
}

static bool parse_host(struct slice authority, const char *domain, struct proxy_route *route)
{
    char lowered[HOST_NAME_SIZE];
    struct slice host;
    struct slice port;
    struct slice id;
    uint16_t public_port;

    if (!url_split_host(authority, &host, &public_port) || host.len > sizeof lowered)
        return false;
    for (size_t i = 0; i < host.len; i++)
        lowered[i] = (char)tolower((unsigned char)host.ptr[i]);
    host = (struct slice){lowered, host.len - slice_ends_with(host, ".")};

    return slice_take_until(&host, '-', &port) && slice_take_until(&host, '.', &id) &&
           (slice_is_nocase(host, domain) || slice_is(host, "localhost")) &&
           parse_port(port, route) && parse_id(id, route);
}

int proxy_route_find(const struct http_head *head, const char *domain,
                     struct proxy_route *ret_route, struct error *err)
{
    struct proxy_route by_host = {ROUTE_BY_HOST};
    struct proxy_route by_headers = {ROUTE_BY_HEADERS};
    struct slice id = http_head_get(head, "E2b-Sandbox-Id");

    if (parse_host(http_head_get(head, "Host"), domain, &by_host)) {
        *ret_route = by_host;
    } else if (id.ptr) {
        if (!parse_id(id, &by_headers))
            return fail(err, -EINVAL, "E2b-Sandbox-Id is not a sandbox id");
        if (!parse_port(http_head_get(head, "E2b-Sandbox-Port"), &by_headers))
            return fail(err, -EINVAL, "E2b-Sandbox-Port must be a port from 1 to 65535");
        /* The console calls only the guest, and a page of another origin says that it is one. */
        by_headers.shares_origin =
            origin_is_ours(head, domain) &&
            (proxy_is_guest_port(by_headers.port) || http_head_get(head, "Origin").ptr);
        *ret_route = by_headers;
    } else if (proxy_is_signed_url(head)) {
        *ret_route = (struct proxy_route){ROUTE_BY_SIGNATURE, .port = SANDBOX_PORT_ENVD,
                                          .shares_origin = true};
    } else {
        *ret_route = (struct proxy_route){ROUTE_CONTROL_PLANE};
    }
    return 0;
}
