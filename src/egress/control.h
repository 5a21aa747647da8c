/* Egress's end of the link to the gateway (network/link.h), and the table of gates. */
#pragma once

#include "egress/service.h"

/* Serves one gateway after another. Gates keep working between them. Returns only on failure. */
int control_serve(struct service *service, int listener_fd, struct error *err);
