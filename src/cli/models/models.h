/* `areia provider` and `areia model`. Like `areia team`, they work on the store itself. */
#pragma once

#include "cli/admin.h"
#include "vault/master.h"

struct models_settings {
    struct instance_settings instance;
    struct master_settings master;
    const char *kind, *url;
    const char *provider, *remote_id;
    const char *input_price, *cached_price, *output_price;
    int64_t max_output;
    bool tools, no_tools, images, no_images;
    const char *words;
    bool no_key, reset, json;
};

int run_provider_add(const void *options, char **args, struct error *err);
int run_provider_list(const void *options, char **args, struct error *err);
int run_provider_remove(const void *options, char **args, struct error *err);
int run_model_sync(const void *options, char **args, struct error *err);

int run_model_add(const void *options, char **args, struct error *err);
int run_model_list(const void *options, char **args, struct error *err);
int run_model_remove(const void *options, char **args, struct error *err);
int run_model_rule(const void *options, char **args, struct error *err);
int run_model_rules(const void *options, char **args, struct error *err);
