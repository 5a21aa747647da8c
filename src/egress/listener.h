/* Takes a sandbox's connections and DNS queries, and gives each a thread. */
#pragma once

#include "egress/gate.h"

/* Starts the gate's own thread, which ends when the gate is closed. */
int listener_start(struct gate *gate, struct error *err);
