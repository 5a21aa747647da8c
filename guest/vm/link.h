/* What the monitor and the VM's init say to each other through the multiplexer. A stream's request
 * is a struct vm_call. A note is a struct note, and for some kinds text after it.
 *
 * A saved VM speaks this for good. A change that it cannot follow needs a new SHELL_MEMORY. */
#pragma once

#include "contract/vm.h"
#include "vm/mux.h"

#define LINK_PORT_NAME "areia"
#define LOG_LINE_MAX 1024

#define BYTES_OF(object) ((struct slice){(const char *)&(object), sizeof(object)})

enum note_kind {
    /* From the monitor. */
    NOTE_SLEEP, /* with the file system written out and frozen, so that the disk alone can boot */
    NOTE_WAKE,  /* the first thing that a restored VM hears */
    NOTE_GO_ON, /* after a sleep, from the same monitor */
    NOTE_PING,
    NOTE_FINISH,
    /* From the VM. */
    NOTE_BOOTED,
    NOTE_ASLEEP, /* the link is held, and the memory can be saved */
    NOTE_AWAKE,
    NOTE_PONG,
    NOTE_LOG,
    NOTE_CHANGES,
    NOTE_FINISHED,
};

struct note {
    uint64_t kind;
    int64_t unix_ms;  /* the sender's clock */
    int64_t ahead_ms; /* in a ping: the VM's clock was at least this much ahead */
    union {
        struct {
            uint8_t seed[32];
            struct sandbox_size size;
            char child_id[SANDBOX_ID_SIZE];
        } wake;
        struct sandbox_usage usage; /* in a pong */
        char room_to_grow[128];
    };
};

void link_send(struct mux *mux, struct note note, struct slice text);
/* Leaves the text in `bytes`. */
bool link_take_note(struct slice *bytes, struct note *ret_note);

/* A call travels without the unused part of its path. */
struct slice link_pack_call(const struct vm_call *call);
bool link_unpack_call(struct slice request, struct vm_call *ret_call);

/* A TCP socket that does not block or delay, on its way to the address; or a negative errno. */
int link_dial(const union vm_address *address);

/* The VM's init has a copy of the plan that it was baked with, at the same path. */
int link_read_plan(struct vm_plan *ret_plan, struct error *err);
