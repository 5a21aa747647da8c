/* Keeps one team's flood of starts from starving another team, of the host's places and of the
 * supervisor's time. Private to this folder. */
#pragma once

#include "sandbox/registry.h"

/* A team's right to have one start under way at the supervisor. */
struct turn {
    struct sandboxes *all;
    struct line *line;
};

#define _auto_turn_ _cleanup_(admission_leave)

/* For a create, or a resume from disk; `live` is in the registry. Waits behind the team's earlier
 * starts. -EDQUOT if they are too many or too slow, or if the team has its share of the host. */
int admission_enter(struct sandboxes *all, const struct live *live, struct turn *ret_turn,
                    struct error *err);
void admission_leave(struct turn *turn);
