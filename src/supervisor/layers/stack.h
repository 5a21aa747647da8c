/* The tree of a template, whether it is a default one or a stack of layers. Either kind is known
 * by its root: the path FOLDER/rootfs. */
#pragma once

#include <stdbool.h>

#include "supervisor/instance.h"

/* The root of the template with this name, to be freed; or NULL. A root always shows the same
 * bytes, so it can be the key of what is made from them. What is kept in the FOLDER of a stack is
 * deleted with it. */
char *stack_locate(const struct instance *instance, const char *name);

bool stack_is_layered(const char *root);

/* For a worker: from here on `root` shows the whole tree, read-only. For a stack, that moves the
 * process to a new mount namespace. The tree is a tenant's: follow none of its links. */
int stack_reveal(const char *root, struct error *err);
