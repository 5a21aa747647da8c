/* The body of a request for a job: a line of JSON, then the inputs, packed as they are sent. */
#pragma once

#include <pthread.h>
#include <stdio.h>

#include "base/json.h"

struct parcel {
    FILE *body;
    const char *const *paths;
    char *line;
    int ends[2];
    pthread_t packer;
    _Atomic int result;
    struct error err;
};

/* Each of the NULL-terminated `paths` goes in under its last name, or as its contents if that is
 * ".". Credentials in folders are left out with a notice, unless they are among `paths` too. */
int parcel_open(struct parcel *parcel, const json_t *request, const char *const *paths,
                struct error *err);
/* Fails if the packing did, which also breaks `body` off. */
int parcel_close(struct parcel *parcel, struct error *err);

/* Appends to `names` those that `path` has at the top of a parcel. */
void parcel_list_names(const char *path, json_t *names);
