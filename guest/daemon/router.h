/* Finds the handler for a request. The gateway has checked its token already. */
#pragma once

#include "http/exchange.h"

void router_handle(struct http_exchange *exchange, void *unused);
