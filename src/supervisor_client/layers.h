/* Calls to the supervisor about layers, and about the templates that are stacked from them. The
 * rules of client.h hold. All messages are fit to show to a client.
 *
 * A layer's id is the SHA-256 of the bytes that it was unpacked from, so a registry's digest names
 * it. A `holder` is a team's id: knowing an id is not enough to find a layer, the team must have
 * supplied its bytes once. */
#pragma once

#include "contract/layer.h"
#include "supervisor_client/client.h"

/* Whose a new layer is. If it would take the holder past its quota, the holder first loses the
 * layers that are in no template and were last used before `busy_since_ms`; and then it is -EDQUOT.
 */
struct layer_claim {
    const char *holder;
    int64_t quota_mb; /* 0 for none */
    int64_t busy_since_ms;
};

/* Reads a tar stream (plain, gzip or zstd, with OCI whiteouts) from `fd` to its end. The caller
 * keeps `fd`, and should close it on return if it is a pipe, so that the writer stops.
 * `expected_id` may be NULL. A failure leaves nothing behind.
 *   -EBADMSG damaged, cut short, escaping, or another digest   -EFBIG past a limit   -ENOSPC */
int supervisor_layer_unpack(const struct instance *instance, int fd,
                            const struct layer_claim *claim, const char *expected_id,
                            struct layer *ret_layer, struct error *err);

/* Makes a layer of what a running `namespace` sandbox has changed outside its workspaces. Its
 * commands should have ended. The layer belongs on top of the sandbox's template. */
int supervisor_layer_capture(const struct instance *instance, const char *sandbox_id,
                             const struct layer_claim *claim, struct layer *ret_layer,
                             struct error *err);

/* -ENOENT unless the layer is there and `holder` has supplied it. This counts as a use. */
int supervisor_layer_find(const struct instance *instance, const char *id, const char *holder,
                          struct layer *ret_layer, struct error *err);

/* Makes `name`, of [a-z0-9_-], a template for supervisor_create(). It always means the same bytes,
 * and outlives its parent. /dev, /proc, /sys and our tools are there whatever the layers hold.
 *   -EEXIST the name is taken   -ENOENT no such parent or layer   -E2BIG too many layers */
int supervisor_template_define(const struct instance *instance, const char *name,
                               const struct template_definition *definition, struct error *err);

/* No new sandbox starts from it; those that run go on. The supervisor does not know of paused
 * sandboxes, so their templates must stay. One that is missing is no failure. */
int supervisor_template_remove(const struct instance *instance, const char *name,
                               struct error *err);

/* For root alone, because a zygote can enter its sandboxes: gives a defined template a warm fork,
 * which also imports `modules` ("a,b.c", or ""). NULL takes the trust back. */
int supervisor_template_trust(const struct instance *instance, const char *name,
                              const char *modules, struct error *err);

/* Deletes the removed templates that no sandbox runs on, then the layers that are in no template
 * and have not been used for `idle_ms`, which must be longer than a build takes. */
int supervisor_layers_collect(const struct instance *instance, int64_t idle_ms,
                              uint64_t *ret_freed_bytes, struct error *err);

/* Text that changes whenever the bytes of a default template do: for the keys of a step cache. */
int supervisor_template_pin(const struct instance *instance, const char *default_name,
                            char ret_pin[static TEMPLATE_PIN_SIZE], struct error *err);
