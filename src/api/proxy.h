/* Carries requests to the ports of sandboxes: the guest's two, and the user's own servers. */
#pragma once

#include "api/proxy_pool.h"
#include "api/proxy_route.h"
#include "base/commons.h"
#include "http/exchange.h"
#include "http/tls.h"
#include "sandbox/sandbox.h"

struct proxy {
    const struct instance *instance;
    struct sandboxes *sandboxes;
    struct proxy_pool *pool;
    SSL_CTX *https_ports; /* the client's side, for servers in a sandbox that speak TLS */
};

/* Answers a browser that asks whether it may call envd. False if this is no such question. */
bool proxy_answer_preflight(struct http_exchange *exchange, const struct proxy_route *route);

/* `seat` becomes that of the sandbox's team. */
void proxy_serve(const struct proxy *proxy, struct http_exchange *exchange,
                 const struct proxy_route *route, struct portion *seat);

/* -ECONNREFUSED if nothing listens on the port; -EAGAIN if the supervisor gives no socket. */
int proxy_connect(const struct proxy *proxy, const struct sandbox *sandbox, uint16_t port,
                  struct stream *ret_stream, struct error *err);
