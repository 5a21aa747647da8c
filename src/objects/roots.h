/* Templates across nodes. Private to this folder.
 *
 * A shared root is a list of layers. Default templates are built by each node and differ, so the
 * one below a root is stored too, as its lowest layer: a node that has those very files uses its
 * own, and any other fetches them. A saved state on a default template has a root of only that.
 * A saved VM has a root of only its template's disk, which is treated likewise. */
#pragma once

#include "objects/objects.h"
#include "supervisor_client/transfer.h"

/* The name under which other nodes know it. */
void root_shared_name(const struct root_outline *outline, char ret_name[static TEMPLATE_NAME_SIZE]);
int root_store(struct objects *objects, const struct root_source *source,
               const struct root_outline *outline, struct error *err);
/* Gives the name of a template on this node with the same files, or for a VM the same disk. */
int root_provide(struct objects *objects, const char *shared_name, uint32_t isolation,
                 char ret_name[static TEMPLATE_NAME_SIZE], struct error *err);

/* Stores the finished builds of this node that are not stored, as after `areia migrate`. */
int roots_publish_missing(struct objects *objects, struct error *err);
/* Forgets the roots that nothing needs, and removes this node's copies of them. Returns 1 if there
 * were such copies. */
int roots_collect(struct objects *objects, struct error *err);
