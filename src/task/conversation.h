/* A task's conversation, kept in a form that suits any model, as `auto` may change it midway. No
 * I/O. It is an array of turns:
 *
 *     {"prompt", "setting"}    the user's words, and what we say about the sandbox
 *     {"message", "cells"}     the model's reply, and its cells as in reply.h, each with "output"
 */
#pragma once

#include "job/request.h"
#include "model/model.h"

/* `profile` is the profiler's line, or empty. */
json_t *conversation_open(struct slice prompt, struct slice profile,
                          const struct job_request *request, bool follows_up);

/* The body for model_call(). `images` are the "image" events of the last turn. */
json_t *conversation_render(const json_t *turns, const json_t *images,
                            const struct model_choice *model);
