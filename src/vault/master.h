/* The master key, and where it comes from. A source lists keys a line each, newest first, so that
 * it can hold both the old and the new one while the vault is being moved between them. */
#pragma once

#include "base/options.h"

struct master_settings {
    const char *file;
    const char *command;
};

/* --master-key-file, --master-key-command */
extern const struct option_spec master_options[];

#define MASTER_KEYS_MAX 8
#define MASTER_KEY_SIZE 32

struct master_keys {
    size_t count;
    unsigned char seeds[MASTER_KEYS_MAX][MASTER_KEY_SIZE];
};

#define _auto_wipe_master_ __attribute__((cleanup(master_keys_wipe)))

/* Needs root. Without options it reads the systemd credential, or else the file in `data_dir`,
 * which it makes on first use. */
int master_keys_load(const struct master_settings *settings, const char *data_dir,
                     struct master_keys *ret_keys, struct error *err);
void master_keys_wipe(struct master_keys *keys);
