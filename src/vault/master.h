/* The master key, and where it comes from. A source lists keys a line each, newest first, so that
 * it can hold both the old and the new one while the vault is being moved between them. */
#pragma once

#include "base/buffer.h"
#include "base/options.h"

struct master_settings {
    const char *file;
    const char *command;
};

/* --master-key-file, --master-key-command */
extern const struct option_spec master_options[];

#define MASTER_KEYS_MAX 8
#define MASTER_KEY_SIZE 32
#define MASTER_TEXT_MAX (4 * KIB)

struct master_keys {
    size_t count;
    unsigned char seeds[MASTER_KEYS_MAX][MASTER_KEY_SIZE];
};

#define _auto_wipe_master_ _cleanup_(master_keys_wipe)

/* Needs root. Without options it reads the systemd credential, or else the file in `data_dir`,
 * which it makes on first use. */
int master_keys_load(const struct master_settings *settings, const char *data_dir,
                     struct master_keys *ret_keys, struct error *err);
void master_keys_wipe(struct master_keys *keys);

/* The file that master_keys_load() would read, to be freed. NULL for a command or a credential. */
char *master_file_path(const struct master_settings *settings, const char *data_dir);
/* Keeps out other writers of the key file until the descriptor that it returns is closed. */
int master_file_lock(const char *data_dir, struct error *err);
/* Replaces the file durably. Hold the lock. */
int master_file_write(const char *path, const struct master_keys *keys, struct error *err);
/* As master_keys_load(), but makes nothing. */
int master_keys_read(const struct master_settings *settings, const char *data_dir,
                     struct master_keys *ret_keys, struct error *err);

/* Puts a new random key before the others. */
void master_keys_add(struct master_keys *keys);
/* Appends the keys as a source lists them. */
void master_keys_format(const struct master_keys *keys, struct buffer *text);
