/* E2B's volume content API, for a sandbox that keeps one workspace and runs nothing else. Its
 * first request makes the workspace the guest's root for good, so every path and every link
 * resolves inside it. */
#pragma once

#include "http/exchange.h"

void volume_serve(struct http_exchange *exchange);
