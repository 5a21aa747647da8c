/* POST /areia/v1/jobs, whose request and response both stream. */
#pragma once

#include "api/route.h"
#include "http/exchange.h"
#include "job/request.h"

void job_route_serve(const struct api_call *services, struct http_exchange *exchange);
