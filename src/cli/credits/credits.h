/* `areia credits`: what its commands share. */
#pragma once

#include "cli/admin.h"

/* Texts are NULL where no option gave them. */
struct credits_settings {
    struct instance_settings instance;
    const char *team;
    bool json;
    const char *id;
    const char *key, *per;
    bool each_task;
    const char *cpu_hour, *gib_hour;
    const char *by, *from, *to;
};

/* Gives up root, as admin_open() does. */
int credits_open(const struct credits_settings *settings, struct store **ret_store,
                 struct team *ret_team, struct error *err);
/* Prints what report_balance() gave. */
void credits_print_balance(const struct credits_settings *settings, const json_t *report);

int credits_show(const void *settings, char **args, struct error *err);
int credits_usage(const void *options, char **args, struct error *err);
int credits_export(const void *settings, char **args, struct error *err);
