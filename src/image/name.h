/* The name of an image, as `docker pull` takes it: [REGISTRY/]REPOSITORY[:TAG][@sha256:HEX] */
#pragma once

#include "contract/layer.h"
#include "network/policy.h"

#define DEFAULT_REGISTRY "docker.io"

struct image_name {
    char registry[DESTINATION_TEXT_SIZE];
    char repository[256];
    char tag[129];              /* "latest" if it has none */
    char digest[LAYER_ID_SIZE]; /* or "" */
};

int image_name_parse(const char *text, struct image_name *ret_name, struct error *err);

/* HOST[:PORT] in one spelling. */
bool registry_parse(struct slice text, char ret_registry[static DESTINATION_TEXT_SIZE]);
/* "sha256:HEX" to HEX. */
bool digest_parse(struct slice text, char ret_hex[static LAYER_ID_SIZE]);
