/* OpenAI's API in front of all models, for the holder of a key and for a sandbox with a grant. */
#pragma once

#include "api/route.h"
#include "sandbox/grant.h"

struct model_caller {
    const struct api_call *services;
    struct http_exchange *exchange;
    struct grant grant;
    bool is_sandbox;
};

/* POST /v1/chat/completions. A failure is for completions_respond_failure(). */
int completions_serve(const struct model_caller *caller, struct error *err);
/* GET /v1/models, or with a `name` GET /v1/models/NAME. */
int completions_serve_models(const struct model_caller *caller, const char *name,
                             struct error *err);
/* In OpenAI's shape. If a stream has begun, as its last event. */
void completions_respond_failure(struct http_exchange *exchange, const struct error *err);

/* As root: the socket to which egress brings sandboxes' calls. Returns it. */
int sandbox_models_listen(const struct instance *instance, struct error *err);
/* Serves it from a thread for as long as the process lasts, and so must `services`. */
int sandbox_models_start(const struct api_call *services, int listener_fd, struct error *err);
