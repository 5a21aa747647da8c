/* A session is a row in the store that names at most one sandbox, so it outlives its gateway.
 * Nothing has to watch over it: the sandbox of a session that is left alone meets its timeout. */
#pragma once

#include "formats/mcp_message.h"
#include "job/job.h"

#define MCP_SESSIONS_PER_TEAM 1000
#define MCP_IDLE_MINUTES 15

/* One message's view of its session. The caller fills the first group of `job`. */
struct mcp_session {
    struct store *store;
    struct job_cycle job;
    char id[MCP_SESSION_ID_SIZE]; /* "" for none */
};

/* Starts a session of a random id. Past the team's limit, the longest unused one ends. */
int session_open(struct mcp_session *session, struct error *err);
/* The session that all of a key's clients share if they have none of their own. */
int session_open_shared(struct mcp_session *session, struct error *err);
/* -ENOENT unless the team has that session. */
int session_resume(struct mcp_session *session, struct slice id, struct error *err);
/* With its sandbox. */
int session_end(struct mcp_session *session, struct error *err);

/* Sets job.sandbox, which the caller releases, and keeps it for `busy_s` and then the idle time.
 * Returns 1 if it had to replace one that has ended. */
int session_use_sandbox(struct mcp_session *session, int64_t busy_s, struct error *err);
/* Ends the sandbox, if there is one. */
int session_stop_sandbox(struct mcp_session *session, struct error *err);
/* As session_use_sandbox(), for a new one from `recipe`, a part of E2B's create body. The old one
 * stays if that fails. */
int session_replace_sandbox(struct mcp_session *session, json_t *recipe, struct error *err);
