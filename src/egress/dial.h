/* Makes a flow's connection to its server. The address that is checked is the one that is used. */
#pragma once

#include "egress/gate.h"

#define DIAL_TIMEOUT_MS 30000
#define FLOW_IDLE_MS (60 * 60 * 1000L)

/* Connects flow->server to `destination`, by its name if it has one, and has the gate admit the
 * flow. With `plain_http`, an upstream proxy is given requests in place of a tunnel, which most
 * allow for port 443 alone. -EPERM is a refusal. */
int dial(struct flow *flow, const struct destination *destination, bool plain_http,
         struct error *err);
void hang_up(struct flow *flow);

/* Whether a proxy would be the one to resolve `name`. */
bool dial_is_proxied(const struct service *service, const struct policy *policy, const char *name);
