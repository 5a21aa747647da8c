/* Connections that egress reads as HTTP: plain ones that a name let through, since each request
 * names a host afresh, and intercepted ones. */
#pragma once

#include "egress/gate.h"

/* Relays the client's requests to `destination` until it has no more. Failures are reported. */
void web_serve(struct flow *flow, const struct destination *destination);
