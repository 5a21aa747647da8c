/* The folders of a layer that is being written. No path leads out of it. */
#pragma once

#include <limits.h>
#include <time.h>

#include "base/buffer.h"

/* Without ".", ".." and spare slashes. The root is the folder "." and the name "". */
struct tree_path {
    char folder[PATH_MAX];
    const char *name; /* within `folder`, past its end */
};

int tree_path_parse(const char *text, struct tree_path *ret_path, struct error *err);

/* An archive lists a folder's files together, so the last folder stays open. */
struct tree {
    int root;
    struct buffer *opaque;
    int folder; /* or -1 */
    char path[PATH_MAX];
    struct timespec modified; /* the folder's, to put back */
};

int tree_open(const struct tree *tree, const char *path, int *ret_fd, struct error *err);

/* Makes `path`, with whatever parents it lacks, the current folder. */
int tree_enter(struct tree *tree, const char *path, struct error *err);
void tree_leave(struct tree *tree);

/* These act on a name in the current folder. */
int tree_make_folder(struct tree *tree, const char *name, int *ret_fd, struct error *err);
int tree_white_out(struct tree *tree, const char *name, struct error *err);
int tree_mark_opaque(struct tree *tree, const char *name, struct error *err);
/* A file or an empty folder. A failure leaves errno. */
int tree_unlink(struct tree *tree, const char *name);
