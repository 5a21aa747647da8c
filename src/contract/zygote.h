/* Between the supervisor and a zygote, on a SOCK_SEQPACKET socket. The first message is the
 * seccomp filter. Each later one asks for a kernel, and carries these descriptors. */
#pragma once

#include <sys/types.h>

#define ZYGOTE_FD 3

enum {
    FORK_FD_GUEST,  /* a pidfd, for its namespaces */
    FORK_FD_SOCKET, /* becomes the kernel's descriptor 3 */
    FORK_FD_DONE,   /* closed once nothing unconfined is left in the sandbox */
    FORK_FD_DOOR_FIRST,
    FORK_FD_COUNT = FORK_FD_DOOR_FIRST + 5,
};

struct fork_request {
    uid_t root_uid;
};
