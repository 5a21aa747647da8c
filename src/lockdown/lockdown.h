/* The second step down for the gateway and egress, after they have given up root. From here on they
 * start no program or process, signal and trace none, make no namespace, and open few files. */
#pragma once

#include "base/error.h"
#include "base/slice.h"

struct lockdown {
    const char *home;   /* the one folder that it may change */
    const char *shared; /* a folder that it may read besides the system's; or NULL */
    /* The paths of other files that it may read, each followed by a NUL. */
    struct slice named;
};

/* Call it before starting threads. Without Landlock it logs a warning, and applies the rest. */
int lockdown_enter(const struct lockdown *lockdown, struct error *err);
