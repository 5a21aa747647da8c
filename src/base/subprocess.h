/* Child processes of the host's own programs. */
#pragma once

#include "base/error.h"

/* Runs a program from PATH to its end, with all its output on our standard error. `input_fd`
 * is its standard input, or -1 for none. Any status but 0 is a failure. */
int subprocess_run(const char *const *argv, int input_fd, struct error *err);

/* Deletes a tree of any depth, with rm. It follows no link, and enters no other file system. */
int subprocess_remove_tree(const char *path, struct error *err);

/* For a child before exec: no signal stays blocked or ignored. */
void subprocess_reset_signals(void);
