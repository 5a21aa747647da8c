/* The confined process in which a layer is extracted. It has uids of its own, no network, an empty
 * root and a few system calls, and can write to nothing but the layer's tree. */
#pragma once

#include "base/error.h"

/* `areia unpacker` */
int unpacker_run(struct error *err);
