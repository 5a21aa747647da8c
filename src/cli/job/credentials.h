/* Tells files that are likely to hold credentials, which a job should get only on purpose. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

/* By its name, or by the first line of a small file. */
bool looks_like_credentials(const char *path, const struct stat *st);
