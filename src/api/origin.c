#include "api/origin.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>

#include "http/url.h"

static bool is_address(struct slice host)
{
    char text[INET6_ADDRSTRLEN];
    struct in6_addr unused;

    return slice_copy(host, text, sizeof text) &&
           (inet_pton(AF_INET, text, &unused) == 1 || inet_pton(AF_INET6, text, &unused) == 1);
}

bool origin_is_ours(const struct http_head *head, const char *domain)
{
    struct slice host, name = {domain, strcspn(domain, ":")};
    uint16_t port;

    if (!url_split_host(http_head_get(head, "Host"), &host, &port))
        return false;
    return is_address(host) || slice_is(host, "localhost") || slice_equal(host, name) ||
           (slice_take_prefix(&host, "api.") && slice_equal(host, name));
}

int origin_check_host(const struct http_head *head, const char *domain, struct error *err)
{
    if (!origin_is_ours(head, domain))
        return fail(err, -EPERM,
                    "the console is not served under this host name; use the server's IP address, "
                    "or give the name to `areia serve --domain`");
    return 0;
}

int origin_check_caller(const struct http_head *head, const char *domain, struct error *err)
{
    struct slice origin = http_head_get(head, "Origin");
    struct slice site = http_head_get(head, "Sec-Fetch-Site");
    bool is_own_origin =
        (slice_take_prefix(&origin, "https://") || slice_take_prefix(&origin, "http://")) &&
        slice_equal(origin, http_head_get(head, "Host"));

    if ((origin.ptr && !is_own_origin) || (site.ptr && !slice_is(site, "same-origin")))
        return fail(err, -EPERM, "only the console's own page may use its sessions");
    return origin_check_host(head, domain, err);
}

/* Others could act on the whole origin: Set-Cookie, Clear-Site-Data, Alt-Svc, Location and more. */
static bool is_harmless(struct slice name)
{
    static const char *const starts[] = {
        "Content-", "Accept-", "Access-Control-", "Allow", "ETag", "Last-Modified", "Retry-After",
        "Vary",     "X-",
    };

    for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
        struct slice rest = name, start;

        if (slice_take(&rest, strlen(starts[i]), &start) && slice_is_nocase(start, starts[i]))
            return true;
    }
    return false;
}

void origin_confine(struct http_exchange *exchange, struct http_head *response)
{
    size_t kept = 0;

    /* No page is made of what follows a switch of protocols. */
    if (response->upgrades)
        return;
    for (size_t i = 0; i < response->field_count; i++)
        if (is_harmless(response->fields[i].name))
            response->fields[kept++] = response->fields[i];
    response->field_count = kept;

    http_head_remove(response, "X-Content-Type-Options");
    http_add_header(exchange, "X-Content-Type-Options", "nosniff");
    http_add_header(exchange, "Content-Security-Policy", "sandbox allow-downloads");
    /* The routing headers are no part of a cache's key, so this could stand in for any page. */
    http_add_header(exchange, "Cache-Control", "no-store");
}
