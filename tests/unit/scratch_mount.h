#pragma once

#include <stddef.h>
#include <sys/mount.h>
#include <unistd.h>

/* A small tmpfs that is attached nowhere, and goes with its descriptor. -1 without root. */
static inline int scratch_mount(const char *size, const char *inodes)
{
    int context = fsopen("tmpfs", FSOPEN_CLOEXEC), root = -1;

    if (context < 0)
        return -1;
    if (fsconfig(context, FSCONFIG_SET_STRING, "size", size, 0) == 0 &&
        fsconfig(context, FSCONFIG_SET_STRING, "nr_inodes", inodes, 0) == 0 &&
        fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
        root = fsmount(context, FSMOUNT_CLOEXEC, 0);
    close(context);
    return root;
}
