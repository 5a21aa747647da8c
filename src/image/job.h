/* What pulling and importing share: the log, cancelling, and handing a layer to the supervisor. */
#pragma once

#include <pthread.h>

#include "image/image.h"

/* Text from a registry or an archive loses its control characters. */
void image_job_log(const struct image_job *job, const char *format, ...) _printf_(2, 3);
/* The same for a failure. Returns its code. */
int image_fail_plainly(struct error *err);
/* -ECANCELED if the job is no longer wanted. */
int image_job_check(const struct image_job *job, struct error *err);

/* Whether the team has this layer. If so, its size is filled in. */
bool image_job_has_layer(const struct image_job *job, struct layer *layer);

/* The way to the unpacker. */
struct feed {
    const struct image_job *job;
    struct layer *layer;
    int pipe[2];
    pthread_t waiter;
    struct error verdict;
};

/* The data must have `layer->id` for its digest. */
int feed_open(const struct image_job *job, struct layer *layer, struct feed *feed,
              struct error *err);
int feed_write(struct feed *feed, struct slice bytes, struct error *err);
/* `result` says how getting the data went. Returns the failure that was the cause, if any. */
int feed_close(struct feed *feed, int result, struct error *err);
