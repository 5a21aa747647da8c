/* What sandboxes start from: layers, templates, the built-in templates below those, and saved
 * states. Each is a file KIND/NAME.SUFFIX, with an entry under KIND in the manifest. */
#pragma once

#include "cli/backup/backup.h"

#define KIND_LAYERS "layers"
#define KIND_TEMPLATES "templates"
#define KIND_BUILT_IN "builtIn"
#define KIND_SAVED "saved"
#define ROOT_KINDS {KIND_LAYERS, KIND_TEMPLATES, KIND_BUILT_IN, KIND_SAVED}

/* Trees go into archives, as their owners, marks and setuid files must neither be lost nor work. */
#define TAR_OPTIONS "--force-local", "--numeric-owner", "--xattrs", "--xattrs-include=*"

/* To be freed. */
char *roots_file(const char *folder, const char *kind, const char *name);

/* The caller keeps the layers' collector out. */
int roots_take(const struct instance *instance, const char *folder,
               const struct backup_choices *choices, json_t *manifest, struct error *err);
int roots_check(const char *folder, const json_t *manifest, struct error *err);
int roots_restore(const struct instance *instance, const char *folder, const json_t *manifest,
                  struct error *err);
