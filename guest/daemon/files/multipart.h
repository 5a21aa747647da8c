/* Takes multipart/form-data (RFC 7578) apart as it streams, without I/O and without copying the
 * parts' contents. */
#pragma once

#include <limits.h>

#include "base/buffer.h"

#define MULTIPART_BOUNDARY_MAX 70
#define MULTIPART_HEAD_MAX (16 * KIB)

enum multipart_event {
    MULTIPART_NOTHING, /* framing went by */
    MULTIPART_BEGIN,   /* `name` and `filename` are set */
    MULTIPART_CONTENT, /* `content` is set, until the next call */
    MULTIPART_END,     /* of a part */
};

struct multipart {
    enum {
        IN_PREAMBLE,
        IN_HEAD,
        IN_CONTENT,
        IN_EPILOGUE
    } state;
    char delimiter[sizeof "\r\n--" + MULTIPART_BOUNDARY_MAX];
    size_t matched; /* how much of the delimiter the input so far ended with */
    char head[MULTIPART_HEAD_MAX];
    size_t head_len;

    char name[64], filename[PATH_MAX];
    struct slice content;
};

/* -EINVAL unless `content_type` names a valid boundary. */
int multipart_init(struct multipart *parser, struct slice content_type, struct error *err);
/* Consumes some of `input`, which must not be empty. Returns an event, or -EINVAL. */
int multipart_next(struct multipart *parser, struct slice *input, struct error *err);
/* The input has ended: -EINVAL unless the closing delimiter came. */
int multipart_finish(const struct multipart *parser, struct error *err);
