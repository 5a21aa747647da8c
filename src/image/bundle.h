/* An archive that holds images. It is read twice: for its documents, then for its layers. */
#pragma once

#include "image/image.h"

struct bundle {
    int fd;
    json_t *documents; /* path → text */
    json_t *links;     /* path → path */
};

#define _auto_bundle_ _cleanup_(bundle_close)

/* `bundle` starts zeroed. */
int bundle_open(int fd, struct bundle *bundle, struct error *err);
void bundle_close(struct bundle *bundle);

/* A JSON file's text, or -ENOENT. */
int bundle_document(const struct bundle *bundle, const char *path, struct slice *ret_text,
                    struct error *err);

/* Stores the image's layers that the team lacks. `paths` is an array with the place of each. */
int bundle_unpack(const struct bundle *bundle, const struct image_job *job, const json_t *paths,
                  struct image *image, struct error *err);
