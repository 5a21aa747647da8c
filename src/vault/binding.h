/* The hosts that a secret is bound to. They are kept in its metadata, separated by commas. */
#pragma once

#include "base/json.h"

#define BINDING_METADATA_KEY "areia.hosts"

/* An array of "host" and "*.domain" in lower case; empty for a secret that is not bound. */
int binding_parse(const json_t *metadata, json_t **ret_hosts, struct error *err);
/* Whether every name that `host` stands for is one of `hosts`. It may be "*.domain" itself. */
bool binding_covers(const json_t *hosts, const char *host);
