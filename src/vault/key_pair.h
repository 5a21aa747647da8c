/* The two halves of a key for libsodium's sealed boxes. Private to this folder. */
#pragma once

#include <sodium.h>

#include "base/memory.h"

struct key_pair {
    unsigned char public[crypto_box_PUBLICKEYBYTES];
    unsigned char secret[crypto_box_SECRETKEYBYTES];
};

#define _auto_wipe_pair_ _cleanup_(key_pair_wipe)

static inline void key_pair_wipe(struct key_pair *pair)
{
    sodium_memzero(pair, sizeof *pair);
}
