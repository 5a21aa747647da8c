/* The names that one sandbox has looked up lately, and what the host's resolver said. Sandboxes
 * share no cache, so none can tell what another has asked. Safe from any thread. */
#pragma once

#include <pthread.h>

#include "base/hostname.h"
#include "base/memory.h"
#include "network/address.h"

#define NAMES_MAX 256
#define RESOLUTION_MAX 16

struct resolution {
    size_t count;
    struct address addresses[RESOLUTION_MAX];
    /* The host cannot resolve the name, but a proxy may. The one address is made up. */
    bool is_stand_in;
};

struct names {
    pthread_mutex_t lock;
    struct known_name *entries;
    size_t count;
};

void names_free(struct names *names);

/* -ENOENT: no such name. -EAGAIN: the resolver failed. With `proxied`, both give a stand-in. */
int names_resolve(struct names *names, const char *name, bool proxied,
                  struct resolution *ret_resolution, struct error *err);

/* Finds a name that was resolved to `address`: `preferred` if that is one, or else the latest. */
bool names_find(struct names *names, struct address address, const char *preferred,
                char ret_name[static HOSTNAME_SIZE]);

bool address_is_stand_in(struct address address);
