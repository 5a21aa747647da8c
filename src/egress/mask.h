/* Hides secrets in what a server sends back, by overwriting them with asterisks. */
#pragma once

#include "base/buffer.h"

/* Anything shorter would be found all over innocent text. */
#define MASK_LENGTH_MIN 4

struct mask {
    char **secrets;
    size_t count;
    struct buffer held; /* the end of a stream, which may be the start of a secret */
};

#define _auto_mask_ _cleanup_(mask_free)

/* A mask starts zeroed. It also learns the secret as JSON and as a URL would spell it. */
void mask_add(struct mask *mask, struct slice secret);
void mask_free(struct mask *mask);

void mask_in_place(const struct mask *mask, char *bytes, size_t size);
/* Appends what can be told to be safe so far. An empty piece ends the stream. */
void mask_stream(struct mask *mask, struct slice piece, struct buffer *out);
