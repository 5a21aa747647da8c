/* The process that all of a sandbox's outbound traffic goes through. */
#pragma once

#include "contract/instance.h"

struct egress_settings {
    struct option_list allowed_ranges;
    const char *upstream_proxy;
    const char *no_proxy;
    int64_t max_connections;
    int64_t max_connection_rate;
};

extern const struct option_spec egress_options[];

/* For `areia serve`, so that a mistyped option stops it before anything starts. */
int egress_check_settings(const struct egress_settings *settings, struct error *err);

/* Starts as root and gives that up. Returns only on failure; there is nothing to save at exit. */
int egress_run(const struct instance *instance, const struct egress_settings *settings,
               struct error *err);
