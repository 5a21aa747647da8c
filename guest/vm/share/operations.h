/* libfuse's calls, as requests. Its private data is a `struct share_remote`. */
#pragma once

#define FUSE_USE_VERSION 31
#include <fuse3/fuse.h>

extern const struct fuse_operations share_operations;
