/* POST /areia/v1/jobs, whose request and response both stream. */
#pragma once

#include "api/route.h"
#include "job/job.h"

void job_route_serve(const struct api_call *services, struct http_exchange *exchange);

/* A job for the caller, who is authenticated. It borrows from `call`. */
struct job_cycle job_route_begin(const struct api_call *call);
/* Reads the request's JSON, and leaves the archive that may follow for job_prepare(). */
int job_route_read(struct job_cycle *job, json_t **ret_body, struct error *err);
