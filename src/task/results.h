/* A task's outputs, for download after its sandbox is gone. The history keeps copies up to a limit,
 * because a later job may replace those in the workspace. The others are read from there. */
#pragma once

#include <sodium.h>

#include "job/job.h"
#include "task/history.h"

#define RESULTS_KEPT_MB 64

/* The caller sets the first group, and zeroes the rest. */
struct results {
    const struct history *history;
    const struct task_ref *task;
    bool keeps_copies;

    int64_t count, kept_bytes;
    /* Of the file that is arriving. */
    json_t *file;
    int64_t missing, piece_count;
    bool is_kept;
    struct buffer piece;
    crypto_hash_sha256_state hash;
};

/* Take a job's "file" event, and then its data. Each returns 1 when the file is whole, and `file`
 * then has its "number", "path", "size", "mode" and "sha256". */
int results_begin(struct results *results, const json_t *event, struct error *err);
int results_add(struct results *results, struct slice bytes, struct error *err);
void results_free(struct results *results);

struct result_download {
    const struct history *history;
    const struct task_ref *task;
    struct workspaces *workspaces;
    const char *workspace; /* NULL for none */
    struct slice workspace_key;
    struct http_exchange *exchange;
};

/* Responds with a file. One that is no longer what the task made is never sent whole. */
int results_send(const struct result_download *download, int64_t number, struct error *err);
