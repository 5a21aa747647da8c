/* E2B's /volumecontent: checks the volume's token, and streams to and from its keeper. */
#pragma once

#include "api/route.h"
#include "http/exchange.h"
#include "sandbox/seed.h"

#define VOLUME_CONTENT_PREFIX "/volumecontent/"

void volume_token(const struct seed *seed, const char *id, char ret_token[static SEED_TEXT_SIZE]);

/* `services` is a call with nothing of a request in it. */
void volume_content_serve(const struct api_call *services, struct http_exchange *exchange);
