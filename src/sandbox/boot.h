/* Tells a sandbox's guest what it is, and what its processes start with. */
#pragma once

#include "http/stream.h"
#include "sandbox/sandbox.h"

/* Any may be NULL. */
struct boot {
    const json_t *description; /* of the template */
    json_t *env_vars;
    const char *ca_bundle;
};

/* Once for each new guest, which serves nothing before. */
int guest_boot(struct sandboxes *all, const struct sandbox *sandbox, const struct boot *boot,
               struct error *err);
/* The same in two halves, with room for other work between them. */
int guest_begin_boot(struct sandboxes *all, const struct sandbox *sandbox, const struct boot *boot,
                     struct stream *ret_booting, struct error *err);
int guest_finish_boot(const struct sandbox *sandbox, struct stream *booting, struct error *err);

/* For a guest that has booted: later processes get these variables, and trust these authorities. */
int guest_revise(struct sandboxes *all, const struct sandbox *sandbox, const struct boot *boot,
                 struct error *err);
