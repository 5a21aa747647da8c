/* A client's hold on one sandbox. */
#pragma once

#include "base/options.h"
#include "cli/client/remote.h"

/* Statuses of the commands that otherwise return their program's, as timeout(1) has them. */
#define EXIT_TIMED_OUT 124
#define EXIT_OWN_FAILURE 125

/* Numbers are 0, and texts NULL, where the server's default is wanted. */
struct create_settings {
    const char *template, *network, *isolation;
    int64_t cpu, memory_mb, disk_mb;
    struct option_list secrets;
};

extern const struct option_spec create_options[];

/* `env` is an object, or NULL. */
int session_create(struct remote *remote, const struct create_settings *settings,
                   const char *default_template, int64_t timeout_s, json_t *env,
                   struct remote_sandbox *sandbox, struct error *err);
/* The `metadata` of a create request. It names no network unless the settings do. */
json_t *session_metadata(const struct create_settings *settings);
/* From an object with "sandboxID" and "envdAccessToken". */
int session_read_sandbox(struct remote *remote, const json_t *reply, struct remote_sandbox *sandbox,
                         struct error *err);
int session_attach(struct remote *remote, const char *id, struct remote_sandbox *sandbox,
                   struct error *err);
int session_kill(struct remote *remote, const char *id, struct error *err);

/* A unary call such as "/filesystem.Filesystem/Stat". Frees `body`. `ret_reply` may be NULL. */
int session_call(const struct remote_sandbox *sandbox, const char *path, const char *user,
                 json_t *body, json_t **ret_reply, struct error *err);
/* The header line that selects `user`, to be freed. NULL for NULL. */
char *session_user_header(const char *user);

/* After a failure: if a stream broke because the sandbox ended, the message says that instead. */
int session_explain(const struct remote_sandbox *sandbox, struct error *err);

/* An object from items "NAME=VALUE", and "NAME" for the value that it has here. */
int session_parse_env(const struct option_list *items, json_t **ret_env, struct error *err);

/* Turns a program's status, or our own failure, into the command's last words and exit status. */
int session_conclude(const char *command, int result, bool json, struct error *err);
