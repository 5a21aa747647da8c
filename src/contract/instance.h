/* Where one server keeps its things, and who its processes are. A server is identified by its
 * data folder, so several can share a host. */
#pragma once

#include <limits.h>

#include "base/options.h"

#define INSTANCE_RUN_ROOT "/run/areia"

/* Host uids, in blocks of 65,536. The first block is for our own processes, which need no
 * account; each of the others is for one sandbox. */
#define UID_BLOCK_SIZE 0x10000U
#define UID_FIRST 0x70000000U
#define UID_BLOCKS 0x8000U
#define UID_GATEWAY (UID_FIRST + 1)
#define UID_EGRESS (UID_FIRST + 2)
#define UID_ZYGOTE (UID_FIRST + 3)

struct instance {
    /* Root only. Holds store/ (the gateway's), disks/ and workspaces/. */
    char data[PATH_MAX - 128];
    /* Holds what does not outlive a boot, and is open to our services:
     *   supervisor.sock       see protocol.h
     *   guests/ID             the guest's HTTP socket
     *   guests/ID.vm          see vm_call.h
     *   logs/ID               a FIFO with the guest's log
     *   templates/NAME.json   a template's description
     *   egress/               belongs to egress, and the gateway may enter it
     *   store/                the data folder's store/, after instance_become_gateway() */
    char run[64];
    const char *name;         /* the last part of `run` */
    const char *database;     /* what --database said, or NULL */
    unsigned least_isolation; /* of the server's sandboxes: an enum isolation */
    bool has_object_store;
};

struct instance_settings {
    const char *data, *database;
};

/* --data, --database */
extern const struct option_spec instance_options[];

/* Needs root. With `create`, a missing data folder is made; without, it is an error. */
int instance_open(const struct instance_settings *settings, bool create, struct instance *instance,
                  struct error *err);

/* The paths of the supervisor's socket and of a guest's HTTP socket, to be freed. */
char *instance_supervisor_socket(const struct instance *instance);
char *instance_guest_socket(const struct instance *instance, const char *id);

/* Likewise, where a VM's monitor takes calls. */
char *instance_monitor_socket(const struct instance *instance, const char *id);

/* From here on, this process sees the host's mounts and the host does not see its own. */
int instance_unshare_mounts(struct error *err);

/* Both give up root for good, and forbid core dumps. Call them before starting threads.
 * Commands that edit the store become the gateway too, so root never parses what it wrote. */
int instance_become_gateway(const struct instance *instance, struct error *err);
int instance_become_egress(const struct instance *instance, struct error *err);

/* The supervisor starts each service as root, as `areia gateway` or `areia egress` with the
 * arguments of `areia serve`, and restarts it when it dies. A service dies with the supervisor,
 * which sends it SIGTERM first if it can. The gateway is passed SIGHUP, and finds its bound
 * listener here: */
#define GATEWAY_LISTENER_FD 3

/* The address that the last server listened on, as "HOST:PORT". Needs root. */
int instance_read_address(const struct instance *instance, char *address, size_t size,
                          struct error *err);
int instance_write_address(const struct instance *instance, const char *address, struct error *err);
