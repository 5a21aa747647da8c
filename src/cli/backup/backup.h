/* A backup is a folder, laid out as docs/backup.md says. Root moves its bytes, and leaves reading
 * the database to a child that has become the gateway. */
#pragma once

#include "base/json.h"
#include "contract/instance.h"
#include "vault/master.h"

#define BACKUP_VERSION 2
#define BACKUP_MANIFEST "backup.json"
#define BACKUP_MANIFEST_MAX (256 * MIB)
#define BACKUP_IMAGE "%s/workspaces/%s.img" /* from the folder and an id */
#define BACKUP_SEED_MAX KIB

struct backup_choices {
    int64_t reserve_mb;
    bool no_built_in;
};

int backup_take(const struct instance *instance, const char *folder,
                const struct backup_choices *choices, json_t **ret_manifest, struct error *err);
int backup_restore(const struct instance *instance, const char *folder,
                   const struct master_settings *master, json_t **ret_manifest, struct error *err);

/* A string that depends on the file's contents, and not on where its holes are. */
int backup_digest(const char *path, json_t **ret_digest, struct error *err);
int backup_check_file(const char *path, const json_t *digest, struct error *err);
/* -ENOTEMPTY if it holds anything but lost+found and `tolerated`, which may be NULL. */
int backup_require_empty(const char *folder, const char *tolerated, struct error *err);
