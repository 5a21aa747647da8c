/* A thread that forwards our input, and the size of our terminal, to a process in a sandbox. */
#pragma once

#include "cli/client/remote.h"

struct input;

/* With `terminal`, a terminal on `fd` is raw until input_stop(). */
int input_start(const struct remote_sandbox *sandbox, int64_t pid, int fd, bool terminal,
                struct input **ret_input, struct error *err);
/* Takes NULL too. */
void input_stop(struct input *input);

/* The protocol's {"size": {"cols", "rows"}} for the terminal on `fd`. */
json_t *input_terminal_size(int fd);
