/* Finds the host that a connection's first bytes ask for: the server name of a TLS ClientHello,
 * or the Host of an HTTP request. No I/O. */
#pragma once

#include "base/hostname.h"

#define HELLO_MAX (64 * 1024)

struct hello {
    enum hello_kind {
        HELLO_INCOMPLETE,
        HELLO_OTHER, /* also a ClientHello or a request that is malformed or ambiguous */
        HELLO_TLS,
        HELLO_HTTP,
    } kind;
    char name[HOSTNAME_SIZE]; /* empty if there is none, or it is an address */
};

struct hello hello_parse(struct slice bytes);
