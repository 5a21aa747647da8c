/* What lets another node take over: workspaces, saved states and template layers in an object
 * store. Without --object-store the pointer is NULL, and every function here then does nothing.
 * Safe from any thread, but not inside a transaction of the store.
 *
 * -EAGAIN means that the object store or another node is away, -EUCLEAN that an object is damaged.
 */
#pragma once

#include "base/options.h"
#include "contract/instance.h"
#include "objects/bucket.h"

struct sandbox_spec;
struct store;
struct vault;

struct objects_settings {
    struct bucket_settings bucket;
    int64_t sync_s;
};

extern const struct option_spec objects_options[];

struct objects {
    const struct instance *instance;
    struct store *store;
    struct vault *vault;
    struct bucket *bucket;
    int64_t sync_ms;
};

/* Copies the result of bucket_open() and the rest, and starts the threads that store what this
 * node has and delete what nothing names. The result lasts as long as the process. */
int objects_start(const struct objects *setup, struct objects **ret_objects, struct error *err);

/* Both take the name of a template of the supervisor's. A default one is never fetched. */
int root_publish(struct objects *objects, const char *name, struct error *err);
int root_fetch(struct objects *objects, const char *name, struct error *err);
/* While a sandbox still runs, stores what its saved state is likely to need. */
int root_publish_ahead(struct objects *objects, const struct sandbox_spec *spec, struct error *err);

/* Stores a saved state that is on this node, with its template. */
int state_publish(struct objects *objects, const char *saved_id, struct error *err);
/* Has that done soon, for all that need it. */
void states_publish_soon(struct objects *objects);
/* Brings one here, unless it is. It waits a while for one that a live node is still storing. */
int state_fetch(struct objects *objects, const char *saved_id, struct error *err);
/* Keeps the template below a state for as long as a sandbox that was restored from it lives. */
int state_note_user(struct objects *objects, const char *saved_id, const char *sandbox_id,
                    struct error *err);
