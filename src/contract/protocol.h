/* What the unprivileged services may ask of the supervisor: one fixed-size request, then one
 * fixed-size reply, on a SOCK_SEQPACKET socket. src/supervisor_client has a function for each. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "contract/layer.h"

#define SANDBOX_ID_SIZE 22 /* "i", 20 of [a-z0-9], NUL */

#define SANDBOX_DEFAULT_CPU 2
#define SANDBOX_DEFAULT_MEMORY_MB 1024
#define SANDBOX_DEFAULT_DISK_MB 10240
#define SANDBOX_MIN_MEMORY_MB 64
#define SANDBOX_MIN_DISK_MB 16
#define SANDBOX_MAX_CPU 1024
#define SANDBOX_MAX_MEMORY_MB (4U << 20)
#define SANDBOX_MAX_DISK_MB (4U << 20)

#define WORKSPACE_ID_SIZE 22 /* 21 of [a-z0-9], NUL */
#define WORKSPACE_MIN_MB 16
#define WORKSPACE_MAX_MB (4U << 20)
#define DISK_KEY_SIZE 64
#define SANDBOX_PATH_SIZE 1024
#define SANDBOX_WORKSPACES_MAX 16
#define SAVED_ID_SIZE 22 /* 21 of [a-z0-9], NUL */

/* A list of changed files is a run of entries: one of these letters, a path, NUL. */
#define CHANGE_CREATED 'C'
#define CHANGE_MODIFIED 'M' /* or opened for writing */
#define CHANGE_DELETED 'D'
#define CHANGE_MORE '+' /* last, with no path: the list is incomplete */
#define CHANGES_MAX_BYTES (256U << 10)

struct sandbox_size {
    uint32_t cpu;
    uint32_t memory_mb;
    uint32_t disk_mb;
};

/* From the weakest to the strongest. The values are stored. */
enum isolation {
    ISOLATION_NAMESPACE,
    ISOLATION_MICROVM,
    ISOLATION_COUNT,
};

struct sandbox_spec {
    char template_name[TEMPLATE_NAME_SIZE];
    struct sandbox_size size;
    uint32_t isolation;
};

struct sandbox_usage {
    uint64_t cpu_ns;
    uint64_t memory_bytes; /* without the cache */
    uint64_t memory_cache_bytes;
    uint64_t memory_peak_bytes;
    uint64_t disk_used_bytes;
    uint64_t disk_total_bytes;
    uint64_t oom_kills;
};

/* The values are stored; add new ones at the end. */
enum end_cause {
    END_NONE,
    END_KILLED,
    END_TIMEOUT,
    END_OUT_OF_MEMORY,
    END_DISK_FULL, /* the host's disk */
    END_HOST_RESTART,
    END_SERVER_STOPPED,
    END_GUEST_EXITED,
    END_VM_CRASHED,
    END_VM_HUNG,
    END_VM_GARBLED,
    END_OUT_OF_CREDITS,
    END_EXPIRED, /* while it was paused */
    END_NODE_LOST,
    END_NODE_CUT_OFF,
    END_CAUSE_COUNT,
};

struct sandbox_status {
    char id[SANDBOX_ID_SIZE];
    uint32_t cause;  /* END_NONE while it runs */
    uint32_t frozen; /* it counts as running, but gets no CPU and has no deadline */
    union {
        int64_t ended_unix_ms;
        int64_t frozen_unix_ms;
    };
    struct sandbox_usage usage;
};

enum request_kind {
    REQUEST_CREATE,
    REQUEST_SET_TIMEOUT,
    REQUEST_KILL,
    REQUEST_STATUS,
    REQUEST_NEXT,
    REQUEST_AWAIT_END,
    REQUEST_FORGET,
    REQUEST_SOCKET,
    REQUEST_NETWORK,
    REQUEST_TLS_FILES,
    REQUEST_STOP,
    REQUEST_CHANGES,
    REQUEST_READ_ONLY,
    REQUEST_WORKSPACE_CREATE,
    REQUEST_WORKSPACE_MOUNT,
    REQUEST_WORKSPACE_GROW,
    REQUEST_WORKSPACE_COPY,
    REQUEST_WORKSPACE_DELETE,
    REQUEST_FREEZE,
    REQUEST_FREEZE_AT_DEADLINE,
    REQUEST_THAW,
    REQUEST_LAYER_UNPACK, /* with the stream's descriptor */
    REQUEST_LAYER_CAPTURE,
    REQUEST_LAYER_FIND,
    REQUEST_LAYERS_COLLECT,
    REQUEST_TEMPLATE_DEFINE, /* with a descriptor to read a struct template_definition from */
    REQUEST_TEMPLATE_REMOVE,
    REQUEST_TEMPLATE_TRUST,
    REQUEST_TEMPLATE_PIN,
    REQUEST_SAVE,
    REQUEST_DISCARD,
    REQUEST_RESTORE,
    REQUEST_SAVED_DELETE,
    REQUEST_SAVED_NEXT,
    REQUEST_ROOM,
    REQUEST_FENCE,
    REQUEST_WORKSPACE_EXPORT, /* these carry a stamp in `path`, and its reply's in `pin` */
    REQUEST_WORKSPACE_IMPORT,
    REQUEST_WORKSPACE_WITHDRAW,
    REQUEST_SAVED_EXPORT,
    REQUEST_SAVED_IMPORT,
    REQUEST_ROOT_OUTLINE,
    REQUEST_ROOT_EXPORT,
    REQUEST_BAKE,
    REQUEST_EXPECT_VMS,
    REQUEST_KIND_COUNT,
};

struct workspace_order {
    char id[WORKSPACE_ID_SIZE];
    char target_id[WORKSPACE_ID_SIZE];
    uint8_t key[DISK_KEY_SIZE];
    uint32_t size_mb;
    uint32_t read_only;
};

enum {
    SAVE_DISK_ONLY = 1,
    SAVE_TRANSIENT = 2, /* it need not survive a power cut, as for a fork */
};

struct saved_workspace {
    char id[WORKSPACE_ID_SIZE];
    uint8_t key[DISK_KEY_SIZE];
};

struct saved_order {
    char id[SAVED_ID_SIZE];
    uint8_t key[DISK_KEY_SIZE];
    uint32_t flags;
    struct saved_workspace workspaces[SANDBOX_WORKSPACES_MAX];
};

struct saved_status {
    char id[SAVED_ID_SIZE];
    uint64_t bytes; /* on the host's disk */
};

struct host_room {
    int64_t sandboxes, more, free_mb;
    uint32_t isolations; /* a bit for each level that it can run */
};

struct supervisor_request {
    uint32_t kind;
    char id[SANDBOX_ID_SIZE];
    struct sandbox_spec spec;
    int64_t timeout_ms;
    int64_t fence;
    int32_t family;
    uint32_t enabled; /* to freeze at the deadline, or to stop by force */
    char path[SANDBOX_PATH_SIZE];
    struct workspace_order workspace;
    struct layer_order layer;
    struct saved_order saved;
};

/* Whether its kind exists, its strings end and its timeout is in range. Handlers check the rest. */
bool request_is_well_formed(const struct supervisor_request *request);

struct supervisor_reply {
    struct error error; /* the code is 0 on success */
    struct sandbox_status status;
    struct layer layer;
    char pin[TEMPLATE_PIN_SIZE];
    struct saved_status saved;
    struct host_room room;
};
