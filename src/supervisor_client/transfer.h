/* Calls to the supervisor that move things between nodes, as descriptors of regular files. The
 * rules of client.h hold. Without --object-store they are all -EPERM. An image is exported with a
 * voucher, and is -EUCLEAN to import without it. */
#pragma once

#include "contract/transfer.h"
#include "supervisor_client/client.h"

/* A stamp is text that changes whenever the image may have. */
struct workspace_export {
    int fd; /* a consistent copy, or -1 if the stamp was still right */
    bool is_mounted;
    char stamp[TRANSFER_STAMP_SIZE], voucher[VOUCHER_SIZE];
};

/* Writers wait during the copy. */
int supervisor_workspace_export(const struct instance *instance, const char *id, const char *stamp,
                                struct workspace_export *ret_export, struct error *err);
/* Replaces the image, if there is one. */
int supervisor_workspace_import(const struct instance *instance, const char *id, int fd,
                                const char *voucher, char ret_stamp[static TRANSFER_STAMP_SIZE],
                                struct error *err);
/* Deletes the image. -EBUSY if it is in use; -ESTALE if it has changed since `stamp`. */
int supervisor_workspace_withdraw(const struct instance *instance, const char *id,
                                  const char *stamp, struct error *err);

/* It is quick if `ret_voucher` is NULL. */
int supervisor_state_export(const struct instance *instance, const char *saved_id, int *ret_fd,
                            char *ret_voucher, struct error *err);
/* `template_name` must have the files of the template that it was saved on. */
int supervisor_state_import(const struct instance *instance, const char *saved_id,
                            const char *template_name, int fd, const char *voucher,
                            struct error *err);

/* The template that a saved state lies on, if it is given and says; or else the one named. */
struct root_source {
    const char *template_name, *saved_id;
    uint32_t isolation; /* of the sandbox that is to run on it */
};

int supervisor_root_outline(const struct instance *instance, const struct root_source *source,
                            struct root_outline *ret_outline, struct error *err);
/* One of its layers as a tar file; with a NULL `layer_id`, its default template. */
int supervisor_root_export(const struct instance *instance, const struct root_source *source,
                           const char *layer_id, int *ret_fd, struct error *err);
