/* The code interpreter: contexts, each with a kernel, and the routes of port 49999. */
#pragma once

#include "base/error.h"

struct http_exchange;

/* Call it once, before any request. It takes the socket to the warm Python kernel, which may be
 * closed at either end, and does not wait for that kernel. */
int interpreter_start(int warm_kernel_fd, struct error *err);

/* Answers one request, from any thread, after /init. */
void interpreter_serve(struct http_exchange *exchange);
