/* Streaming gzip, in either direction. */
#pragma once

#include "base/memory.h"
#include "base/slice.h"

#define _auto_gzip_ _cleanup_(gzip_free)

struct gzip;

/* A negative result stops the work. */
typedef int gzip_receiver(struct slice bytes, void *context, struct error *err);

struct gzip *gzip_new_compressor(gzip_receiver *receive, void *context);
struct gzip *gzip_new_decompressor(gzip_receiver *receive, void *context);
void gzip_free(struct gzip **gzip);

/* Both give -EINVAL for compressed input that is corrupt or cut short. */
int gzip_write(struct gzip *gzip, struct slice bytes, struct error *err);
int gzip_finish(struct gzip *gzip, struct error *err);
