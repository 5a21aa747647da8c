/* What a sandbox needs to know of its template, as a JSON object:
 *
 *     version, user, workdir, env    for every process
 *     registries                     the hosts that the `packages` network allows
 *     startCmd, readyCmd, buildEnv   of a build; its ENV steps reach only these two commands
 *     digest                         of a build: the same for the same files
 *
 * A built-in template's is a file that its recipe wrote. A build's is its `content`, which has no
 * registries: those are always the host's, so that no build can widen a sandbox's network. */
#pragma once

#include "contract/instance.h"
#include "template/catalogue.h"

#define DESCRIPTION_VERSION 1
#define TEMPLATE_BASE "base"

/* -ENOENT if no built-in template of that name has been built. */
int description_of_built_in(const struct instance *instance, const char *name,
                            json_t **ret_description, struct error *err);
int description_of_content(const struct instance *instance, const json_t *content,
                           json_t **ret_description, struct error *err);
/* Of the template that a sandbox's spec names, which is of either kind. */
int description_of_root(struct store *store, const struct instance *instance, const char *root,
                        json_t **ret_description, struct error *err);
