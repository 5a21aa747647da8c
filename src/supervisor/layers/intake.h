/* The two ways in which a layer enters the store. Both block, and run in a worker. */
#pragma once

#include "contract/unpacker.h"
#include "supervisor/layers/export.h"
#include "supervisor/layers/store.h"

struct intake {
    const struct instance *instance;
    const char *boot_id;
    const char *empty_folder;
    struct extract_limits limits;
    struct holder holder;
};

/* `expected_id` may be "". */
int intake_stream(const struct intake *intake, int fd, const char *expected_id,
                  struct layer *ret_layer, struct error *err);
int intake_sandbox(const struct intake *intake, const struct export_source *sandbox,
                   struct layer *ret_layer, struct error *err);
