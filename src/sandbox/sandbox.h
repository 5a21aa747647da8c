/* The gateway's view of running sandboxes. All of it is safe from any thread. */
#pragma once

#include "base/json.h"
#include "contract/instance.h"
#include "contract/protocol.h"
#include "store/team.h"
#include "template/reference.h"

#define SANDBOX_TOKEN_SIZE 65
#define SANDBOX_HOST_MASK_SIZE 256
#define SANDBOX_HTTPS_PORTS_MAX 128
#define SANDBOX_PORT_ENVD 49983
#define SANDBOX_PORT_INTERPRETER 49999

/* All the sandboxes of a server. */
struct sandboxes;

/* The team's template that it was made from. Empty for a built-in one, which the spec names. */
struct sandbox_origin {
    char template_id[TEMPLATE_ID_SIZE];
    char alias[TEMPLATE_ALIAS_SIZE];
};

/* A counted reference. These fields never change. */
struct sandbox {
    char id[SANDBOX_ID_SIZE];
    char team_id[TEAM_ID_SIZE];
    struct sandbox_spec spec;
    struct sandbox_origin origin;
    int64_t started_unix_ms;
    char access_token[SANDBOX_TOKEN_SIZE];
    bool ports_are_private;
    bool hides_localhost_ports;
    char traffic_token[SANDBOX_TOKEN_SIZE];         /* empty unless `ports_are_private` */
    char mask_request_host[SANDBOX_HOST_MASK_SIZE]; /* empty, or a Host that may hold "${PORT}" */
    uint16_t https_ports[SANDBOX_HTTPS_PORTS_MAX];  /* those that speak TLS */
    size_t https_port_count;
};

#define _auto_sandbox_ _cleanup_(sandbox_release)

/* A running sandbox, or NULL; see pause.h for paused ones. No I/O. */
struct sandbox *sandbox_find(struct sandboxes *all, struct slice id);
/* The first that `matches`, paused or not, or NULL: a signed URL does not name its sandbox. */
struct sandbox *sandbox_search(struct sandboxes *all,
                               bool (*matches)(const struct sandbox *sandbox, void *context),
                               void *context);
void sandbox_release(struct sandbox **sandbox);

/* A non-blocking connection to the guest's HTTP socket. -ESRCH if the sandbox has ended. */
int sandbox_connect_guest(struct sandboxes *all, const struct sandbox *sandbox, int64_t deadline,
                          int *ret_fd, struct error *err);

/* Why a sandbox is gone; END_NONE if it is unknown or still runs. It asks the supervisor when it
 * has to, so it is right from the moment a connection to the guest breaks. */
enum end_cause sandbox_end_cause(struct sandboxes *all, struct slice id);
/* For programs: "timeout", "out_of_memory". */
const char *end_cause_name(enum end_cause cause);
/* For people: "its timeout passed". */
const char *end_cause_text(enum end_cause cause);

/* Adds a line to the log of a running sandbox. The level is "debug", "info", "warn" or "error". */
void sandbox_log(struct sandboxes *all, const char *id, const char *level, const char *format, ...)
    _printf_(4, 5);
