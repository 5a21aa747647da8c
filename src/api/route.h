/* What a module of the control plane declares: a table of routes whose handlers take JSON and
 * give JSON. The router has checked the API key before a handler runs. */
#pragma once

#include "base/commons.h"
#include "http/exchange.h"
#include "sandbox/sandbox.h"

#define API_BODY_MAX (4 * MIB)
/* A body and its parsed form stay in memory until the reply, so only this many may be large. */
#define LARGE_BODIES_MAX 64
#define SMALL_BODY_MAX (64 * KIB)
#define API_PAGE_MAX 100
#define API_PATH_ARGUMENTS_MAX 3

struct builder;
struct cluster;
struct ledger;
struct models;
struct network;
struct record;
struct seed;
struct tasks;
struct trace;
struct vault;
struct workspaces;

struct api_call {
    const struct instance *instance;
    struct store *store;
    struct vault *vault;
    const struct ledger *ledger;
    struct models *models;
    const struct tasks *tasks;
    struct network *network;
    struct sandboxes *sandboxes;
    struct workspaces *workspaces;
    struct builder *builder;
    struct cluster *cluster; /* NULL on one machine */
    bool templates_travel;   /* any node can fetch a build or a snapshot that another made */
    const struct seed *volume_seed;
    const char *metrics_token;
    const char *domain;

    struct http_exchange *exchange;
    struct trace *trace;
    struct portion *seat; /* of the connections; NULL if this request is not to be counted */
    struct team team;
    struct key_holder holder;
    char key_id[API_KEY_ID_SIZE];            /* of the key that pays */
    char *arguments[API_PATH_ARGUMENTS_MAX]; /* what stood for each "{}", decoded */
    json_t *query;                           /* an object of strings: json_read_int() takes them */
    json_t *body;                            /* an object, empty if there was no body */
    struct portion large_body;
    struct slice idempotency_key;
    struct slice workspace_key;

    json_t *reply;        /* set by the handler and freed by the router; NULL for no body */
    char next_token[256]; /* for X-Next-Token, if there is another page */
};

/* A table ends with an entry of zeroes. A handler's failure becomes {"code", "message"}:
 *   -EINVAL 400   -EACCES 401   -EPERM 403   -ENOENT, -ESRCH 404   -EEXIST 409   -EFBIG 413
 *   -ETXTBSY 409   -ENOSPC 507   -ENOCREDIT 402   -EBADRQC 405
 *   -EDQUOT 429   -ENOSYS 501   -EBUSY, -EAGAIN, -ETIMEDOUT, -ECONN* 503   others 500 */
struct api_route {
    const char *method;
    const char *path; /* such as "/sandboxes/{}/timeout" */
    int status;       /* of success */
    int (*handle)(struct api_call *call, struct error *err);
    /* In place of `handle`, for a body or a reply that is not small JSON. The body is unread, and
     * it responds on call->exchange. A failure after the response has begun aborts that. */
    int (*serve)(struct api_call *call, struct error *err);
    bool checks_caller; /* the handler does, as it takes something other than an API key */
};

extern const struct api_route sandbox_routes[];
extern const struct api_route pausing_routes[];
extern const struct api_route forking_routes[];
extern const struct api_route listing_routes[];
extern const struct api_route volume_routes[];
extern const struct api_route telemetry_routes[];
extern const struct api_route secret_routes[];
extern const struct api_route network_routes[];
extern const struct api_route receipt_routes[];
extern const struct api_route template_routes[];
extern const struct api_route template_build_routes[];
extern const struct api_route monitoring_routes[];
extern const struct api_route credit_routes[];
extern const struct api_route model_routes[];
extern const struct api_route task_routes[];
extern const struct api_route mcp_routes[];
extern const struct api_route key_routes[];
extern const struct api_route console_routes[];
extern const struct api_route document_routes[];

/* The token of "Authorization: Bearer", or nothing. */
struct slice api_bearer(const struct http_exchange *exchange);
/* X-API-Key, or else the bearer token. */
struct slice api_credential(const struct http_exchange *exchange);
/* Counts the request's connection as the team's. -EDQUOT if that has its share of them. */
int api_take_seat(const struct api_call *call, const char *team_id, struct error *err);
/* Sets `team`, `holder` and `key_id` from the credential, which is a key or a session of the
 * console, and takes a seat. */
int api_authenticate(struct api_call *call, struct error *err);
/* Takes one of the team's `portion` for a body that may be large. True if there was none left. */
bool api_body_is_crowded_out(const struct api_call *call, struct portion *portion);
/* Sets `body`. At most once a call. */
int api_read_body(struct api_call *call, struct error *err);
/* Sends `reply` and `next_token`. */
void api_respond(struct api_call *call, int status);
void api_respond_failure(struct http_exchange *exchange, const struct error *err);
int api_status_of(int code);
/* Adds Retry-After to a 429 or a 503. */
void api_advise_retry(struct http_exchange *exchange, int status);

/* The caller's running sandbox that the first path argument names, or -ESRCH. */
int api_find_sandbox(struct api_call *call, struct sandbox **ret_sandbox, struct error *err);
/* The same, and finds paused ones too. */
int api_find_any_sandbox(struct api_call *call, struct sandbox **ret_sandbox, struct error *err);
/* -ESRCH unless the first path argument names a sandbox of the caller's, running or ended. */
int api_check_sandbox(struct api_call *call, struct error *err);
/* The same, and gives its record. */
int api_load_record(struct api_call *call, struct record *ret_record, struct error *err);
