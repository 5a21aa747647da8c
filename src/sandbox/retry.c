#include "sandbox/retry.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"

#define PAUSE_MIN_MS 50
#define PAUSE_MAX_MS 5000

struct retry {
    TAILQ_ENTRY(retry) link;
    retry_step *step;
    char *id;
    int64_t number;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t added = PTHREAD_COND_INITIALIZER;
static TAILQ_HEAD(, retry) waiting = TAILQ_HEAD_INITIALIZER(waiting);
static size_t waiting_count;

void retry_later(retry_step *step, const char *id, int64_t number)
{
    struct retry *retry;
    WITH_LOCK(&lock);

    TAILQ_FOREACH (retry, &waiting, link)
        if (retry->step == step && strcmp(retry->id, id) == 0)
            return;
    retry = xcalloc(1, sizeof *retry);
    *retry = (struct retry){.step = step, .id = xstrdup(id), .number = number};
    TAILQ_INSERT_TAIL(&waiting, retry, link);
    waiting_count++;
    pthread_cond_signal(&added);
}

/* Returns how many there are. */
static size_t await_some(void)
{
    WITH_LOCK(&lock);

    while (waiting_count == 0)
        pthread_cond_wait(&added, &lock);
    return waiting_count;
}

static struct retry *take_first(void)
{
    WITH_LOCK(&lock);
    struct retry *first = TAILQ_FIRST(&waiting);

    TAILQ_REMOVE(&waiting, first, link);
    waiting_count--;
    return first;
}

static void run_round(struct sandboxes *all, size_t count)
{
    for (bool has_warned = false; count > 0; count--) {
        _auto_free_ struct retry *retry = take_first();
        _auto_free_ char *id = retry->id;
        struct error err;

        if (retry->step(all, id, retry->number, &err) >= 0)
            continue;
        if (!has_warned)
            log_warning("tidy up after %s: %s", id, err.message);
        has_warned = true;
        retry_later(retry->step, id, retry->number);
    }
}

/* The pauses grow for as long as work keeps coming, be it new or repeated. */
void *retry_forever(void *all)
{
    for (int64_t pause_ms = PAUSE_MIN_MS;;) {
        int64_t calm_at = deadline_in(pause_ms);
        size_t count = await_some();

        pause_ms = clock_now_ms() > calm_at ? PAUSE_MIN_MS : MIN(2 * pause_ms, PAUSE_MAX_MS);
        clock_sleep_ms(pause_ms);
        run_round(all, count);
    }
    return NULL;
}
