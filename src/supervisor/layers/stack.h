/* The tree of a template, whether it is a default one or a stack of layers. Either kind is known
 * by its root: the path FOLDER/rootfs. */
#pragma once

#include <stdbool.h>

#include "contract/instance.h"
#include "contract/layer.h"

/* The root of the template with this name, to be freed; or NULL. A root always shows the same
 * bytes, so it can be the key of what is made from them. What is kept in the FOLDER of a stack is
 * deleted with it. */
char *stack_locate(const struct instance *instance, const char *name);

bool stack_is_removed(const struct instance *instance, const char *name);
bool stack_is_layered(const char *root);

/* For a worker: from here on `root` shows the whole tree, read-only. For a stack, that moves the
 * process to a new mount namespace. The tree is a tenant's: follow none of its links. */
int stack_reveal(const char *root, struct error *err);

/* What an overlay needs of a stack. */
struct stack {
    char folder[PATH_MAX];
    char base[PATH_MAX]; /* the root of the default template below it, or "" */
    size_t layer_count;
};

/* Fails if the default template is no longer the one that was pinned. */
int stack_read(const char *root, struct stack *ret_stack, struct error *err);
/* The overlay's "lowerdir", relative to the folder, with `base` for the default template. */
char *stack_lower_dirs(const struct stack *stack, const char *base);

/* `folder` is a default template's. */
int stack_pin(const char *folder, char ret_pin[static TEMPLATE_PIN_SIZE], struct error *err);

bool stack_is_transient(const char *root);
/* The modules that a template's zygote imports besides its own, to be freed; NULL if it is to have
 * no zygote. */
char *stack_warm_modules(const char *root);

/* The rest is as supervisor_client/layers.h describes it. */
int stack_define(const struct instance *instance, const char *name,
                 const struct template_definition *definition, struct error *err);
int stack_trust(const struct instance *instance, const char *name, const char *modules,
                struct error *err);
/* Only marks it, for stacks_discard_removed(). */
int stack_remove(const struct instance *instance, const char *name, struct error *err);
void stacks_discard_removed(const struct instance *instance,
                            bool (*is_in_use)(const char *name, void *context), void *context);
