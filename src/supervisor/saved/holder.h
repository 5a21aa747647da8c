/* A fork's state is deleted within seconds, so it is left in the page cache: neither encrypted and
 * written out, nor read back. That takes a process to keep it mounted. */
#pragma once

#include "supervisor/saved/image.h"

/* For a worker, once the image has its name. If there can be no holder, or it dies or tires, the
 * unmount completes the image. It is discarded once it is deleted or the supervisor has gone. */
void holder_start(const struct saved_image *image);
