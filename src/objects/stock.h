/* The database's row for each shelf: what it holds, its sealed key, and its current version. Only a
 * version that a row names is ever loaded, so the object store cannot forge, swap or roll back. */
#pragma once

#include "contract/transfer.h"
#include "objects/objects.h"
#include "objects/shelf.h"
#include "store/store.h"

#define STOCK_TEXT_SIZE 192

/* The values are stored. Each says what the subject and the detail are. */
enum stock_kind {
    STOCK_DROPPED,
    STOCK_WORKSPACE, /* its id, or a checkpoint's; the stamp of the image that was stored */
    STOCK_STATE,     /* its id; the root that it needs */
    STOCK_LAYER,     /* its id, or a default template's identity; the SHA-256 of its tar file */
};

struct stock {
    struct shelf shelf;
    struct version version;
    int64_t epoch; /* a fencing token: it grows with each change of owner */
    char detail[STOCK_TEXT_SIZE];
    char voucher[VOUCHER_SIZE]; /* the supervisor's for an image; set it before stock_store() */
};

#define _auto_stock_ _cleanup_(stock_wipe)
void stock_wipe(struct stock *stock);

/* Returns 1, or 0 if there is no row or it has no version yet. */
int stock_find(struct objects *objects, enum stock_kind kind, const char *subject,
               struct stock *stock, struct error *err);
/* Adds the row if there is none. */
int stock_open(struct objects *objects, enum stock_kind kind, const char *subject,
               struct stock *stock, struct error *err);
int stock_set_detail(struct objects *objects, struct stock *stock, const char *detail,
                     struct error *err);

/* Makes the file the current version. -ESTALE if the epoch or the version has changed since the
 * row was read. */
int stock_store(struct objects *objects, struct stock *stock, int fd, const char *detail,
                struct error *err);
/* A nameless file with the current version, all of which has been verified. */
int stock_load(struct objects *objects, const struct stock *stock, int *ret_fd, struct error *err);

/* In the transaction that changes a workspace's owner. */
int stock_fence(struct store *store, const char *workspace_id, struct error *err);

/* Drops the rows that nothing names, and sweeps the shelves that are due. */
int stock_collect(struct objects *objects, struct error *err);
