/* The way from a sandbox to the gateway's models: see sandbox/grant.h. */
#pragma once

#include "egress/gate.h"

bool destination_is_models(const struct destination *destination);
/* It leaves the host by no route, so no policy applies. The gateway checks the grant. */
int flow_to_models(struct flow *flow, struct error *err);
