/* Calls to the server that the E2B variables name, and through it to sandboxes. One thread uses a
 * `struct remote` at a time. A refusal becomes its message, with -EPERM for status 403, -ENOENT
 * for 404, -EEXIST for 409 and else -EREMOTEIO; a broken connection is -ECONNRESET. */
#pragma once

#include <curl/curl.h>

#include "base/json.h"

#define REMOTE_REPLY_MAX (64 * MIB)
#define PORT_ENVD 49983

struct remote {
    char *api_url, *sandbox_url;
    const char *key;
    CURLM *connections;
    _Atomic bool cancelled; /* another thread may set it: see `endless` */
    char next_token[256];   /* of the last reply */
};

struct remote_sandbox {
    struct remote *remote;
    char id[64];
    char token[256];
};

struct remote_call {
    const char *method, *path;
    const struct remote_sandbox *sandbox; /* NULL for the control plane */
    int port;                             /* PORT_ENVD if 0 */
    const char *headers[4];               /* whole lines */
    struct slice body;
    FILE *upload; /* instead of `body` */
    /* Takes the body of a successful reply, piece by piece. */
    int (*receive)(void *context, struct slice piece, struct error *err);
    void *context;
    bool endless; /* a signal or `cancelled` ends it, with -EINTR */
    bool patient; /* the server may be silent for any length of time */
};

#define _auto_remote_ _cleanup_(remote_close)

/* `remote` starts zeroed. */
int remote_open(struct remote *remote, struct error *err);
void remote_close(struct remote *remote);

/* From here on SIGINT, SIGTERM and SIGHUP end endless calls, so that the command can clean up. */
void remote_catch_signals(void);
/* The signal that was caught, or 0. */
int remote_caught_signal(void);

int remote_perform(struct remote *remote, const struct remote_call *call, struct error *err);
/* With JSON both ways. `body` and `ret_reply` may be NULL. */
int remote_json(struct remote *remote, struct remote_call call, const json_t *body,
                json_t **ret_reply, struct error *err);
/* Gets all pages of a list. `path` has a query already. */
int remote_list(struct remote *remote, const char *path, json_t **ret_items, struct error *err);

/* `before`, then `text` percent-encoded, then `after`. To be freed. */
char *remote_path(const char *before, const char *text, const char *after);
