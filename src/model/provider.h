/* The services that run models, and their keys. A key goes into the store sealed, from any
 * process, and comes out only through an open vault. */
#pragma once

#include "model/adapter.h"
#include "vault/vault.h"

#define PROVIDER_URL_SIZE 512
#define PROVIDER_KEY_SIZE 4096

struct provider {
    char name[PROVIDER_NAME_SIZE];
    const struct adapter *adapter;
    char url[PROVIDER_URL_SIZE]; /* without a final slash */
    char key[PROVIDER_KEY_SIZE]; /* may be empty */
};

#define _auto_wipe_provider_ _cleanup_(provider_wipe)

void provider_wipe(struct provider *provider);

/* Fills in all but the key. `kind` and `url` may be NULL where `name` is that of a preset.
 * Returns 1 if the URL is one that is known to need a key. */
int provider_define(const char *name, const char *kind, const char *url, struct provider *provider,
                    struct error *err);
/* Takes a key as it was typed or saved. */
int provider_set_key(struct provider *provider, struct slice typed, struct error *err);

/* Adds or replaces one. Its models stay. */
int provider_save(struct store *store, const struct provider *provider, struct error *err);
/* Takes its models along. */
int provider_remove(struct store *store, const char *name, struct error *err);
/* -ENOENT says what to do. With a NULL `vault` the key stays empty. Returns 1 if it has one. */
int provider_load(struct store *store, struct vault *vault, const char *name,
                  struct provider *provider, struct error *err);
/* [{"name", "kind", "url", "hasKey", "models"}] */
int provider_list(struct store *store, json_t **ret_providers, struct error *err);
