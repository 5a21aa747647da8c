/* Acts on a job's events: prints its output, forwards our input, and saves images and outputs. */
#pragma once

#include "cli/client/input.h"
#include "cli/client/output.h"
#include "cli/job/landing.h"

/* The caller sets the first group, and zeroes the rest. */
struct watcher {
    struct remote *remote;
    struct output output;
    const char *image_folder;
    const char *out_folder; /* NULL for none */
    struct landing *landing;

    struct remote_sandbox sandbox; /* its id is empty until the job has started */
    struct input *input;
    char workspace[256];
    unsigned image_count, image_number;
    size_t image_bytes, file_count;
    struct error failure; /* the job's own, or that of the first output that could not land */
    bool ended;
    int status;
};

/* Submits the job, as order_submit() does. Returns the program's status, or -ETIME. */
int watcher_follow(struct watcher *watcher, const json_t *request, const char *const *paths,
                   struct error *err);
