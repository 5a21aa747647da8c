/* What the gateway says about this sandbox in POST /init. What sandbox_get() has returned
 * never changes and is never freed. */
#pragma once

#include "daemon/account.h"
#include "daemon/environment.h"

struct sandbox {
    char *user;    /* the default one */
    char *workdir; /* NULL for the user's home */
    int cpu_count;
    int memory_mb;
    unsigned generation; /* how many forks lie behind it */
    /* Later wins: thread counts, the template's, envVars, E2B_*. CA paths fill gaps. */
    struct environment variables;
};

/* A later request can only add a `caBundle`, and is -EEXIST without one. */
int sandbox_init(json_t *request, struct error *err);
/* NULL before /init. Until then, no other request reaches a handler. */
const struct sandbox *sandbox_get(void);

/* This is now a fork of the sandbox that it was. Takes no lock and allocates nothing. */
void sandbox_become_child(const char *id);
const char *sandbox_child_id(void);

/* Adds what a program of this user starts with: PATH, HOME, USER and LOGNAME, and then, once
 * /init has come, the sandbox's variables. */
void sandbox_environment(const struct account *account, struct environment *environment);

/* The empty name is the default user. -EKEYREJECTED for an unknown one. */
int sandbox_account(const char *name, struct account *ret_account, struct error *err);
