/* What a restored sandbox takes from outside CRIU's images: its files and its mounts. */
#pragma once

#include "supervisor/namespace/rootfs.h"
#include "supervisor/saved/criu.h"
#include "supervisor/saved/image.h"

/* Copies the saved files to a new disk, for a new block of uids. */
int outside_fill_disk(struct saved_image *image, const struct rootfs_parts *parts,
                      struct error *err);

/* Does that too, and gives CRIU all that survey.h declared to be outside. `launched` has its uids
 * and its empty disk. */
int outside_provide(struct criu *criu, struct saved_image *image, const struct launched *launched,
                    struct error *err);
