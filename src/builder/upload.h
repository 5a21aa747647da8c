/* The archives that clients send for a build. They are a team's own, the gateway never looks
 * inside them, and they are dropped some time after their last use. */
#pragma once

#include "contract/instance.h"
#include "http/exchange.h"

#define UPLOAD_MAX_GIB 32
#define TEAM_UPLOADS_MAX_GIB 64
#define TEAM_UPLOADS_MAX 20000

/* Stores the request's body, whole or not at all. The name is checked already. */
int upload_receive(const struct instance *instance, const char *team_id, const char *name,
                   struct http_exchange *exchange, struct error *err);
/* This counts as a use. -ENOENT if there is none. */
int upload_open(const struct instance *instance, const char *team_id, const char *name, int *ret_fd,
                struct error *err);
void upload_remove(const struct instance *instance, const char *team_id, const char *name);
void uploads_expire(const struct instance *instance, int64_t used_before_unix_ms);
