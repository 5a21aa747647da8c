/* A workspace belongs to one node at a time, with its checkpoints, and only that node mounts it.
 * The node's lease covers it. It passes on when its owner hands it over or is declared dead, and
 * each change raises an epoch, which the database checks when a version is committed.
 *
 * Whoever moves or replaces an image holds its id's turn (objects/turn.h), before a keeper's.
 * Without an object store these do nothing. */
#pragma once

#include "workspace/workspace.h"

/* Makes this node the owner, with the image. -ETXTBSY if it is in use on another. Call it with no
 * keeper's turn. A checkpoint's workspace comes first. */
int tenure_take(struct workspaces *all, const struct workspace *workspace, struct error *err);
/* The same without the image, for one that is about to be deleted. */
int tenure_take_title(struct workspaces *all, const struct workspace *workspace, struct error *err);
/* For after an image was made here that replaces the stored one. */
int tenure_note_image(struct workspaces *all, const char *id, struct error *err);

/* Stores its last changes and gives it to `node_id`. -ETXTBSY while it is in use. */
int tenure_hand_over(struct workspaces *all, const char *id, const char *node_id,
                     struct error *err);
/* Hands over what other nodes have asked for, and deletes the images that they have taken. */
int tenures_tend(struct workspaces *all, struct error *err);
