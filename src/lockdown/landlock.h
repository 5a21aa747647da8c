/* Landlock: a process limits the files that it can open, for good. */
#pragma once

#include "base/error.h"

enum landlock_access {
    LANDLOCK_READ,
    LANDLOCK_CHANGE, /* plain files, folders and sockets; nothing is ever executable */
};

struct landlock {
    int fd;
    unsigned long long known; /* the rights that this kernel can withhold */
};

/* Starts with nothing allowed. -EOPNOTSUPP if the kernel lacks Landlock or has it turned off. */
int landlock_open(struct landlock *ret_rules, struct error *err);
/* Allows a file, or all below a folder. A path that cannot be reached is passed over. */
int landlock_allow(const struct landlock *rules, const char *path, enum landlock_access access,
                   struct error *err);
/* Binds the calling thread and those that it starts. It needs no_new_privs. */
int landlock_enforce(const struct landlock *rules, struct error *err);
void landlock_close(struct landlock *rules);
