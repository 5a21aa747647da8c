/* The host's kernel mounts an image, and CRIU restores what is in it as root, so an image is taken
 * only if some supervisor of the cluster vouched for it. A voucher is a keyed BLAKE2b of its kind,
 * its name and its bytes. The key comes from the seed, which the gateway forgets along with root.
 */
#pragma once

#include "contract/instance.h"
#include "contract/transfer.h"

struct voucher {
    const struct instance *instance;
    const char *kind, *name;
    const char *given; /* to check */
};

int voucher_make(const struct voucher *voucher, int fd, char ret_text[static VOUCHER_SIZE],
                 struct error *err);
/* -EUCLEAN unless it is right. Nobody else may be able to write to the file. */
int voucher_check(const struct voucher *voucher, int fd, struct error *err);
