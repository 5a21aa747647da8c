/* A cell's way from the queue through a kernel to the client. */
#pragma once

#include "daemon/interpreter/context.h"
#include "daemon/interpreter/reply.h"

/* Waits for the turn and runs the cell. Whatever goes wrong is an event in the reply. */
void execute_cell(struct turn *turn, const struct cell *cell, struct reply *reply);

/* Gives the context a kernel that has greeted, unless it has one. The turn must have come.
 * `reply`, which may be NULL, is kept alive meanwhile. */
int ensure_kernel(struct turn *turn, struct reply *reply, struct error *err);
