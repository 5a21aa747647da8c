/* The fields of E2B's network object that are about traffic to a sandbox's ports. */
#pragma once

#include "sandbox/sandbox.h"

/* Checks them and copies them to a new object. `network` may be NULL. */
int ingress_parse(const json_t *network, json_t **ret_ingress, struct error *err);
/* Sets the proxy's view from what ingress_parse() gave. */
void ingress_apply(const json_t *ingress, struct sandbox *sandbox);
