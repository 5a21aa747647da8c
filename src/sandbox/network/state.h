/* What the parts of the gateway's half share. */
#pragma once

#include "sandbox/network.h"
#include "sandbox/network/channel.h"

struct network {
    struct store *store;
    struct vault *vault;
    struct sandboxes *sandboxes;
    struct channel channel;
    /* Under the channel's lock. By team id: the ceiling that all its sandboxes were last given. */
    json_t *ceilings;
};
