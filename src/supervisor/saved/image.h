/* Saved states, at DATA/saved/NAME.img. Each is an image like a sandbox's disk, which has no name
 * until it is complete and is read-only from then on. Its encrypted folder holds:
 *
 *   manifest   the struct below
 *   upper/     the overlay's upper layer, owned by the ids that the sandbox sees
 *   memory/    CRIU's images, and "borrowed" (see survey.h)
 *   dev/       the sandbox's /dev, and
 *   .areia/    its guest and kernels, which its memory maps: both only along with memory/ */
#pragma once

#include "contract/guest.h"
#include "contract/instance.h"
#include "contract/parking.h"
#include "supervisor/storage/image.h"

#define MANIFEST_VERSION 1
#define SAVED_MEMORY "memory"

struct manifest {
    uint32_t version;
    uint32_t isolation, cpu, memory_mb, disk_mb;
    char sandbox_id[SANDBOX_ID_SIZE];
    char template_root[PATH_MAX];
    char template_pin[128]; /* empty for a stack, which checks its own */
    uint32_t has_metadata_key;
    uint8_t metadata_key[PARKING_KEY_SIZE];

    uint32_t has_memory;
    uint32_t root_uid;
    uint32_t workspace_count;
    char workspaces[SANDBOX_WORKSPACES_MAX][WORKSPACE_ID_SIZE];
    uint32_t exempt_count; /* the guest and its keepers, by their pids in the sandbox */
    int32_t exempt[GUEST_TASKS];
};

struct voucher;

struct saved_image {
    char *path;
    int store, file; /* of a new one: DATA/saved, and the image in it */
    int mount;
    int folder;     /* the encrypted one */
    bool is_shared; /* it was in use already when it was opened */
    struct manifest manifest;
};

/* In its mount, files belong to the block of `root_uid`, or to the host's root. */
int saved_image_create(const struct instance *instance, const struct saved_order *order,
                       uint32_t size_mb, uid_t root_uid, struct saved_image *ret_image,
                       struct error *err);
/* Stores the manifest, and gives the image its name. Unless `durable`, see holder.h. */
int saved_image_publish(struct saved_image *image, bool durable, uint64_t *ret_bytes,
                        struct error *err);

/* Reads the manifest. Readers share one file system, and so one decrypted copy in the cache. */
int saved_image_open(const struct instance *instance, const struct saved_order *order,
                     struct saved_image *ret_image, struct error *err);
/* Before its files are used: shows them as saved_image_create() does. */
int saved_image_shift(struct saved_image *image, uid_t root_uid, struct error *err);

/* Each image bears the root of its template outside the encrypted folder too. On one that was
 * imported, that is this host's, and goes before the manifest's. To be freed, or NULL. */
char *saved_image_root(const struct instance *instance, const char *name);
int saved_image_export(const struct instance *instance, const char *name, int *ret_fd,
                       struct error *err);
int saved_image_import(const struct instance *instance, const char *name, const char *root,
                       int source_fd, const struct voucher *voucher, int64_t reserve_mb,
                       struct error *err);

int saved_image_delete(const struct instance *instance, const char *name, struct error *err);
int saved_image_next(const struct instance *instance, const char *after,
                     struct saved_status *ret_status, struct error *err);
