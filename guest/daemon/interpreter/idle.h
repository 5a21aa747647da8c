/* A thread that drops what kernels write between cells, so that a background thread or a server
 * that a cell started never blocks on a full pipe. */
#pragma once

#include "daemon/interpreter/kernel.h"

int idle_start(struct error *err);

/* Lends a kernel to that thread, and takes it back. Both accept NULL. */
void idle_watch(struct kernel *kernel);
void idle_unwatch(struct kernel *kernel);
