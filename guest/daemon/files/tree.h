/* Walks and removes trees of files. Neither follows a link below the top. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

#define TREE_DEPTH_MAX 256

/* A negative result ends the walk. */
typedef int tree_visitor(const char *path, bool is_directory, void *context, struct error *err);

/* Visits what is at most `depth` levels below `path`, depth first and by name. A directory is
 * read after its visit. What vanishes meanwhile is passed over. */
int tree_walk(const char *path, int depth, tree_visitor *visit, void *context, struct error *err);

/* A path that is not there is no error. */
int tree_remove(const char *path, struct error *err);
