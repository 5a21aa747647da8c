/* OCI and Docker images, from a registry or an archive, as layers in the supervisor's store. Both
 * calls block, are safe from any thread, and fail with a message that is fit for a build's log. */
#pragma once

#include "base/json.h"
#include "supervisor_client/layers.h"

/* The operator's settings. */
struct image_settings {
    struct option_list mirrors;  /* "REGISTRY=URL" */
    struct option_list insecure; /* registries that speak plain HTTP */
};

/* --registry-mirror and --insecure-registry */
extern const struct option_spec image_options[];
int image_check_settings(const struct image_settings *settings, struct error *err);

struct image_job {
    const struct instance *instance;
    const struct image_settings *settings;
    const struct option_list *allow_private; /* egress's --allow-private, or NULL */
    const char *upstream_proxy, *no_proxy;   /* egress's flags; NULL for the environment's */
    bool only_named_registries;              /* mirrors and insecure ones: the operator's choice */
    struct layer_claim claim;
    const char *username, *password; /* for the registry, or NULL */

    /* Either may be NULL. They are called from several threads. */
    void (*log)(void *context, const char *line);
    bool (*cancelled)(void *context); /* then the call fails with -ECANCELED */
    void *context;
};

struct image {
    char id[LAYER_ID_SIZE]; /* the digest of its configuration */
    struct layer *layers;   /* the lowest first */
    size_t layer_count;
    json_t *env;   /* an object of strings */
    char *user;    /* as the image has it: "", "name", "1000" or "name:group" */
    char *workdir; /* or "" */
};

#define _auto_image_ _cleanup_(image_free)
void image_free(struct image *image);

/* `reference` is as `docker pull` takes it. Layers that the team has are not fetched again. */
int image_pull(const struct image_job *job, const char *reference, struct image *ret_image,
               struct error *err);

/* `fd` is a regular file: an OCI layout in a tar, or what `docker save` wrote, compressed or not.
 * `tag` chooses among several images, and may be NULL. */
int image_import(const struct image_job *job, int fd, const char *tag, struct image *ret_image,
                 struct error *err);
