/* The server's root-only secret. Sandboxes' tokens and the key that `areia env` prints are derived
 * from it, so that they stay the same without being stored. */
#pragma once

#include "base/memory.h"
#include "base/slice.h"

#define SEED_TEXT_SIZE 65
#define SEED_FORMAT "areia-seed-1 "
#define SEED_FILE_SIZE (sizeof SEED_FORMAT + SEED_TEXT_SIZE)
#define SEED_FOR_METRICS "metrics"

struct seed {
    unsigned char bytes[32];
};

#define _auto_wipe_seed_ _cleanup_(seed_wipe)

/* Needs root. The first call makes the file in `data_dir`. */
int seed_load(const char *data_dir, struct seed *ret_seed, struct error *err);
/* Makes the one in the file at `path` that of `data_dir`, unless another is in use there. */
int seed_install(const char *path, const char *data_dir, struct error *err);
/* The contents of a new file. Returns `text`. */
char *seed_generate(char text[static SEED_FILE_SIZE]);
void seed_wipe(struct seed *seed);

/* Neither result tells anything about `seed`, or about what other arguments would give. */
void seed_derive(const struct seed *seed, const char *purpose, struct seed *ret_child);
void seed_derive_text(const struct seed *seed, const char *purpose, struct slice subject,
                      char ret_hex[static SEED_TEXT_SIZE]);
