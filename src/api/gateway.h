/* The gateway process: the one port that clients talk to. */
#pragma once

#include "api/api.h"

struct gateway_settings {
    const char *domain;
    int64_t max_connections;
    bool log_requests;
    struct api_settings api;
};

/* --domain, --max-connections and the control plane's */
extern const struct option_spec gateway_options[];

/* Both are NULL without TLS. */
struct tls_paths {
    const char *cert, *key;
};

/* Starts as root, gives that up, and serves GATEWAY_LISTENER_FD until SIGTERM. */
int gateway_run(const struct instance *instance, const struct gateway_settings *settings,
                const struct tls_paths *tls, struct error *err);
