/* Runs code in a sandbox's interpreter, prints what it prints and saves the images it shows. */
#pragma once

#include "cli/client/output.h"
#include "cli/client/remote.h"

struct cell {
    const char *language;
    struct slice code;
    const char *image_folder;
    bool prints_value; /* of the last expression, as a notebook would */
    struct output output;
};

/* Returns an exit status: that of SystemExit, or 1 after another error. */
int cell_run(const struct remote_sandbox *sandbox, const struct cell *cell, struct error *err);
