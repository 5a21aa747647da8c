/* The layers and stacked templates on disk, in DATA/layers/v1, which only root can enter:
 *
 *   layers/ID/tree/        the files, as an overlay's lower layer, with the owners of the image
 *             bytes        a link whose text is their size
 *             unsynced     a link whose text is the boot that wrote them, until they are on disk
 *             holders/TEAM those who have supplied the bytes
 *   templates/NAME/        see stack.c
 *   removed/NAME           marks a template that goes with its last sandbox
 *   drafts/                what is being made, under its maker's lock; the rest is rubbish
 *
 * Small facts are kept as the text of links, which need no write and no sync of their own.
 * A folder gets its name by one rename, so a crash leaves rubbish at worst. The time of a layer's
 * folder is that of its last use. */
#pragma once

#include "contract/instance.h"
#include "contract/layer.h"

#define STORE_PATH "layers/v1"
#define OPAQUE_XATTR "trusted.overlay.opaque"

/* To be freed. `name` may be "". */
char *layer_store_path(const struct instance *instance, const char *folder, const char *name);
bool layer_id_is_valid(const char *id);
/* For templates and holders. */
bool layer_name_is_valid(const char *name);

/* Makes the folders, and discards the layers that a power cut may have damaged. */
int layer_store_open(const struct instance *instance, const char *boot_id, struct error *err);
/* LOCK_SH keeps the collector out, until the descriptor is closed. */
int layer_store_lock(const struct instance *instance, int operation, int *ret_fd,
                     struct error *err);
/* Makes rubbish of a folder, at once. */
void layer_store_discard(const struct instance *instance, const char *path);

struct draft {
    char *path;
    int fd;
};

#define NO_DRAFT ((struct draft){.fd = -1})
#define _auto_draft_ _cleanup_(draft_close)

int draft_open(const struct instance *instance, struct draft *draft, struct error *err);
/* Deletes it, unless it was renamed. */
void draft_close(struct draft *draft);

/* A template's link to a layer's tree. A failure leaves errno. */
int layer_link_make(int template_fd, const char *name, const char *id);
bool layer_link_read(int dir_fd, const char *path, char ret_id[static LAYER_ID_SIZE]);

/* If the layer is there already, the draft stays a draft. */
int layer_commit(const struct instance *instance, const struct draft *draft,
                 const struct layer *layer, const char *boot_id, struct error *err);
/* Both count as a use. With a NULL `holder`, anyone's layer is found. */
int layer_find(const struct instance *instance, const char *id, const char *holder,
               struct layer *ret_layer, struct error *err);
int layer_add_holder(const struct instance *instance, const char *id, const char *holder,
                     struct error *err);

/* As a layer_claim of supervisor_client/layers.h. */
struct holder {
    const char *name;
    uint32_t quota_mb;
    int64_t busy_since_unix_ms;
};

/* Deletes rubbish, and the layers that are in no template and were last used before the holder's
 * time. If it has a name, only that holder gives them up, and they go with their last one. */
int layers_collect(const struct instance *instance, const struct holder *holder,
                   uint64_t *ret_freed_bytes, struct error *err);
/* Collects the holder's layers if one more would pass its quota. -EDQUOT if that is not enough. */
int layers_make_room(const struct instance *instance, const struct holder *holder,
                     const struct layer *layer, struct error *err);
