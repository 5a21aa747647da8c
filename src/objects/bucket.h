/* A client for one bucket of an S3-compatible store. Safe from any thread.
 *
 * A call tries again for a while, and then gives -EAGAIN. It may still take effect after that.
 * Keys are relative to the URL's prefix, and hold only letters, digits and "-_./". */
#pragma once

#include "base/buffer.h"

struct bucket;

struct bucket_settings {
    const char *url, *region, *credentials;
    int64_t timeout_s; /* of one try */
};

/* Sends nothing. It reads the credentials, so it comes before root is given up. The result lasts
 * as long as the process. */
int bucket_open(const struct bucket_settings *settings, struct bucket **ret_bucket,
                struct error *err);
int bucket_check_settings(const struct bucket_settings *settings, struct error *err);

int bucket_put(struct bucket *bucket, const char *key, struct slice bytes, struct error *err);
/* Replaces the contents of `bytes`. -ENOENT if there is none; -EFBIG past the buffer's ceiling. */
int bucket_get(struct bucket *bucket, const char *key, struct buffer *bytes, struct error *err);

/* Deletes the objects in `folder`, which ends in a slash, for whose names `is_litter` holds. */
int bucket_sweep(struct bucket *bucket, const char *folder,
                 bool (*is_litter)(struct slice name, void *context), void *context,
                 struct error *err);
