/* The files that libpq reads each time that it connects. */
#pragma once

#include "base/buffer.h"

/* Appends their paths, each followed by a NUL. Some may not exist. */
void postgres_list_files(const char *url, struct buffer *paths);
