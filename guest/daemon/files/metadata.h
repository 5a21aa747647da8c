/* The keys and values that a client attaches to a file. The disk's encryption leaves extended
 * attributes in clear, so they are sealed into one, under a key that only our memory holds. */
#pragma once

#include <jansson.h>

#include "http/head.h"

/* For all keys and values of a file together. */
#define METADATA_MAX 4096

/* The 32 bytes that seal it all, so that they can be saved with the disk and put back. */
unsigned char *metadata_key(void);

/* An object from the X-Metadata-* fields, which may be empty. */
int metadata_from_head(const struct http_head *head, json_t **ret_metadata, struct error *err);

/* Replaces all that the file had. */
int metadata_write(int fd, const json_t *metadata, struct error *err);
/* A new object, or NULL if there is none. As on E2B, it includes the attributes "user.e2b.KEY"
 * that a program in the sandbox has set. */
json_t *metadata_read(const char *path);
