/* Which port of which sandbox a request is for, judged from its head alone. */
#pragma once

#include "http/head.h"

#define HOST_NAME_SIZE 256

enum proxy_route_kind {
    ROUTE_CONTROL_PLANE,
    ROUTE_BY_HOST,      /* PORT-ID.DOMAIN, or PORT-ID.localhost */
    ROUTE_BY_HEADERS,   /* E2b-Sandbox-Id and E2b-Sandbox-Port */
    ROUTE_BY_SIGNATURE, /* /files?signature=, which names no sandbox */
};

struct proxy_route {
    enum proxy_route_kind kind;
    char id[64];
    uint16_t port;
    bool shares_origin; /* a browser could take the response for the console's */
};

/* `domain` has no port. -EINVAL if the routing headers are malformed. */
int proxy_route_find(const struct http_head *head, const char *domain,
                     struct proxy_route *ret_route, struct error *err);
