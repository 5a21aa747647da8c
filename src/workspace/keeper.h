/* A keeper is a sandbox that has one workspace mounted, runs no tenant code, and serves the
 * workspace's files over HTTP (guest/daemon/volume). So no process of the host ever follows a path
 * that a tenant made. It belongs to no team, and ends soon after its last request. */
#pragma once

#include "http/stream.h"
#include "workspace/workspace.h"

struct keeper;

struct keepers *keepers_new(void);

/* A connection to a keeper, which stays at least as long. Requests on it carry the header
 * `E2b-Sandbox-Port: GUEST_VOLUME_PORT`. */
struct keeper_visit {
    struct workspaces *all;
    struct keeper *keeper;
    struct stream stream;
};

#define _auto_keeper_visit_ _cleanup_(keeper_leave)
#define NO_VISIT ((struct keeper_visit){.stream.fd = -1})

int keeper_visit(struct workspaces *all, const struct workspace *workspace,
                 struct slice customer_key, struct keeper_visit *visit, struct error *err);
void keeper_leave(struct keeper_visit *visit);

/* While a turn lasts, no visit to that workspace starts and nobody else has a turn. */
#define _auto_keeper_turn_ __attribute__((unused)) _cleanup_(keeper_end_turn)

struct keeper *keeper_take_turn(struct workspaces *all, const struct workspace *workspace);
/* Takes a turn, and ends the keeper unless a visitor stays for some seconds more. */
struct keeper *keeper_dismiss(struct workspaces *all, const struct workspace *workspace);
void keeper_end_turn(struct keeper **keeper);
