/* What `areia env`, `team` and `key` share. They work on the store itself, so they need root, and
 * need no running server. */
#pragma once

#include "base/json.h"
#include "contract/instance.h"
#include "store/team.h"

/* Gives up root for good. The default team exists afterwards. */
int admin_open_store(const struct instance *instance, struct store **ret_store, struct error *err);
/* The same, from the options. */
int admin_open(const struct instance_settings *settings, struct store **ret_store,
               struct error *err);

void admin_print_json(const json_t *value);

struct admin_settings {
    struct instance_settings instance;
    const char *team;
    const char *label;
    bool json;
    struct team_limits limits; /* 0 where none was given */
    const char *network, *isolation;
};

int admin_env(const void *settings, char **args, struct error *err);

int admin_team_create(const void *settings, char **args, struct error *err);
int admin_team_set(const void *settings, char **args, struct error *err);
int admin_team_list(const void *settings, char **args, struct error *err);
int admin_team_remove(const void *settings, char **args, struct error *err);

int admin_key_create(const void *settings, char **args, struct error *err);
int admin_key_list(const void *settings, char **args, struct error *err);
int admin_key_revoke(const void *settings, char **args, struct error *err);
