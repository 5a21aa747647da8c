/* What a sandbox did to its files, read from the overlay's upper layer after its last process
 * has gone, so that nothing inside can hide or forge it. protocol.h has the format. */
#pragma once

#include "base/error.h"

/* Returns a file in memory: the names are the tenant's, and stay off the disk. */
int changes_list(int disk_mount_fd, const char *template_root, int *ret_fd, struct error *err);
