/* Decides what becomes of one outbound connection, and carries it through. */
#pragma once

#include "egress/gate.h"

/* Takes over `fd`, the accepted connection, which the sandbox made to `asked`. */
void flow_run(struct gate *gate, int fd, const struct destination *asked);
