/* Lets large processes be restored fast.
 *
 * CRIU reads a process's pages from code of its own that nothing can change, unless the dump is
 * one of a series. Then it maps the memory ahead and reads through the C library, where
 * guest/checkpoint/pages.c steps in. So a dump is given a predecessor: itself, never read. */
#pragma once

#include "supervisor/saved/survey.h"

/* `memory` is the folder of a finished dump, and `survey` was made for it. */
int pages_mark_large(const struct survey *survey, int memory, struct error *err);

/* True if a restore should read its pages straight into the processes, past the cache, as a lone
 * reader best does. A child starts to read all else into the cache, while the caller goes on. */
bool pages_plan_reading(const struct saved_image *image);
