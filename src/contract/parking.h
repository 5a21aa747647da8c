/* How the supervisor readies a guest for a checkpoint. What a guest shares with the host (its
 * listener, log, cgroup files and connections) cannot be saved, so it parks: it stops its other
 * threads and hands those descriptors over until it is told to resume.
 *
 * The guest holds both ends of a SOCK_SEQPACKET pair, which therefore can be saved. The supervisor
 * borrows one end, sends an order with one socket of a new pair, and then PARKING_SIGNAL. The guest
 * closes that socket when it has obeyed. Saved guests speak this for good: only add to it. */
#pragma once

#include <signal.h>

#include "base/unix.h"
#include "contract/protocol.h"

#define PARKING_FD_GUEST 32
#define PARKING_FD_HOST 33
#define PARKING_SIGNAL SIGIO
#define PARKING_KEY_SIZE 32

enum parking_verb {
    PARKING_PARK,     /* sends parcels; none if it cannot park, or has already */
    PARKING_RESUME,   /* reads parcels. A connection that does not come back has been closed */
    PARKING_TELL_KEY, /* sends the key of its files' metadata */
    PARKING_TAKE_KEY, /* reads it */
};

struct parking_order {
    uint32_t verb;
    char new_id[SANDBOX_ID_SIZE]; /* with PARKING_RESUME, for a child of the saved sandbox */
};

/* Carries a descriptor for each of these numbers. */
struct parcel {
    uint32_t count;
    int32_t numbers[UNIX_FDS_MAX];
};
