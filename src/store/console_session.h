/* Sessions of the web console, and the one-time links that start them. Each stands for an API key,
 * and ends when that is revoked. Only hashes are stored. */
#pragma once

#include "store/team.h"

#define CONSOLE_TOKEN_PREFIX "session_"
#define CONSOLE_TOKEN_SIZE (sizeof CONSOLE_TOKEN_PREFIX + 40)

struct console_session {
    char token[CONSOLE_TOKEN_SIZE]; /* or a link's code */
    int64_t expires_unix_ms;
};

/* Past a hundred links and sessions of one key, the one that is next to expire ends. */
int console_session_offer(struct store *store, const struct key_holder *holder,
                          struct console_session *ret_link, struct error *err);
/* Uses up a link. -EACCES if it is unknown, used or expired. */
int console_session_start(struct store *store, struct slice code,
                          struct console_session *ret_session, struct error *err);
/* -EACCES unless the session is in force. */
int console_session_find(struct store *store, struct slice token, struct key_holder *ret_holder,
                         struct error *err);
int console_session_end(struct store *store, struct slice token, struct error *err);
