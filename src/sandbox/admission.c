/* The supervisor serves starts in order of arrival. So each team may have only a few there, and
 * the rest wait in a line of the team's own. */
#include "sandbox/admission.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/commons.h"
#include "supervisor_client/node.h"

#define TURNS_PER_CPU 4 /* twice the supervisor's builders, so that one team can keep them busy */
#define WAITING_MAX 256
#define PATIENCE_MS 30000
/* A team with fewer is within its share wherever there is room. */
#define MODEST_PLACES 7

struct waiter {
    TAILQ_ENTRY(waiter) link;
    pthread_cond_t called;
    bool has_turn;
};

/* It exists while a turn is out. VMs have one of their own, as they can wait long for a bake. */
struct line {
    LIST_ENTRY(line) link;
    char team_id[TEAM_ID_SIZE];
    uint32_t isolation;
    size_t turns, waiting;
    TAILQ_HEAD(, waiter) waiters;
};

static int check_share(struct sandboxes *all, const struct live *live, struct error *err)
{
    struct census census = registry_census(all, live);
    _auto_rows_ struct store_rows teams = {0};
    struct host_room room;

    if (census.own < MODEST_PLACES)
        return 0;
    int r = store_query(all->store, "SELECT 1 FROM teams WHERE id <> $1 LIMIT 1",
                        STORE_ARGS(STORE_TEXT(live->sandbox.team_id)), &teams, err);
    if (r <= 0)
        return r;
    if (supervisor_room(all->instance, &room, err) < 0)
        return err->code;

    size_t limit = portion_limit((size_t)(room.sandboxes + room.more), census.others);
    if (census.own < limit)
        return 0;
    return fail(err, -EDQUOT,
                "the team has the maximum number of concurrent sandboxes that this host can give "
                "it now, %zu; the rest of its room is for other teams",
                limit);
}

static size_t turns_max(void)
{
    cpu_set_t cpus;
    long count = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus)
                                                               : sysconf(_SC_NPROCESSORS_ONLN);

    return TURNS_PER_CPU * (size_t)count;
}

static struct line *line_of(struct sandboxes *all, const struct sandbox *sandbox)
{
    struct line *line;

    LIST_FOREACH (line, &all->lines, link)
        if (line->isolation == sandbox->spec.isolation &&
            strcmp(line->team_id, sandbox->team_id) == 0)
            return line;

    line = xcalloc(1, sizeof *line);
    memcpy(line->team_id, sandbox->team_id, sizeof line->team_id);
    line->isolation = sandbox->spec.isolation;
    TAILQ_INIT(&line->waiters);
    LIST_INSERT_HEAD(&all->lines, line, link);
    return line;
}

static int await_turn(struct sandboxes *all, struct line *line, struct error *err)
{
    struct waiter waiter = {.called = PTHREAD_COND_INITIALIZER};
    int64_t deadline = deadline_in(PATIENCE_MS);

    if (line->waiting >= WAITING_MAX)
        return fail(err, -EDQUOT, "%d sandboxes of the team are waiting to start", WAITING_MAX);

    TAILQ_INSERT_TAIL(&line->waiters, &waiter, link);
    line->waiting++;
    while (!waiter.has_turn && condition_wait(&waiter.called, &all->lock, deadline))
        continue;
    line->waiting--;
    if (waiter.has_turn)
        return 0;
    TAILQ_REMOVE(&line->waiters, &waiter, link);
    return fail(err, -EDQUOT, "the team's earlier sandboxes have not started in %d seconds",
                PATIENCE_MS / 1000);
}

int admission_enter(struct sandboxes *all, const struct live *live, struct turn *ret_turn,
                    struct error *err)
{
    if (check_share(all, live, err) < 0)
        return err->code;

    WITH_LOCK(&all->lock);
    struct line *line = line_of(all, &live->sandbox);

    if (line->turns < turns_max())
        line->turns++;
    else if (await_turn(all, line, err) < 0)
        return err->code;
    *ret_turn = (struct turn){all, line};
    return 0;
}

void admission_leave(struct turn *turn)
{
    struct line *line = take_ptr(&turn->line);

    if (!line)
        return;
    WITH_LOCK(&turn->all->lock);
    struct waiter *next = TAILQ_FIRST(&line->waiters);

    if (next) {
        TAILQ_REMOVE(&line->waiters, next, link);
        next->has_turn = true;
        pthread_cond_signal(&next->called);
    } else if (--line->turns == 0) {
        LIST_REMOVE(line, link);
        free(line);
    }
}
