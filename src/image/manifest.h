/* An image's documents: its index, manifest and configuration. */
#pragma once

#include "image/image.h"

#define IMAGE_DOCUMENT_MAX (4 * MIB)

/* Where documents come from. Their digests are checked here. */
struct documents {
    int (*get)(void *context, const char *hex, bool is_manifest, struct buffer *text,
               struct error *err);
    void *context;
};

/* The document with this digest. */
int documents_load(const struct documents *documents, const char *hex, bool is_manifest,
                   json_t **ret_document, struct error *err);

/* Follows an index or a manifest to this host's image. Until a layer has been unpacked, its size is
 * that of its download. `image` starts zeroed, and is to be freed in any case. */
int manifest_read(const struct documents *documents, json_t *root, struct image *image,
                  struct error *err);

/* Fills in all but the id and the layers. */
int config_read(const json_t *config, struct image *image, struct error *err);
int image_set_layer_count(struct image *image, size_t count, struct error *err);
void document_digest(struct slice text, char ret_hex[static LAYER_ID_SIZE]);
