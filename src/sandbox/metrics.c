/* A line of the journal is the numbers of `struct metric`, in their order. */
#include "sandbox/metrics.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "sandbox/end.h"
#include "sandbox/journal.h"

#define BASIS_POINTS 10000
/* Measuring a thousand idle sandboxes in every round would take 5% of a core. */
#define REST_MS (60000 - METRICS_INTERVAL_MS / 2)

static int64_t cpu_basis_points(const struct live *live, uint64_t cpu_ns, int64_t now_ms)
{
    double offered_ns = 1e6 * (double)(now_ms - live->cpu_since_ms) * live->sandbox.spec.size.cpu;

    if (offered_ns <= 0 || cpu_ns < live->cpu_ns)
        return 0;
    double share = (double)(cpu_ns - live->cpu_ns) / offered_ns;
    return share < 1 ? (int64_t)(share * BASIS_POINTS) : BASIS_POINTS;
}

static int append_sample(struct sandboxes *all, struct live *live,
                         const struct sandbox_usage *usage, struct error *err)
{
    WITH_LOCK(&live->lock);
    int64_t now_ms = clock_now_ms();
    _auto_free_ char *line = xasprintf(
        "%" PRId64 " %" PRId64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n",
        clock_unix_ms(), cpu_basis_points(live, usage->cpu_ns, now_ms), usage->memory_bytes,
        usage->memory_cache_bytes, usage->disk_used_bytes, usage->disk_total_bytes);

    live->is_resting = live->sampled && LIST_EMPTY(&live->attachments) &&
                       cpu_basis_points(live, usage->cpu_ns, now_ms) == 0;
    live->cpu_since_ms = now_ms;
    live->cpu_ns = usage->cpu_ns;
    live->sampled = true;
    return journal_append(all->journal_fd, live->sandbox.id, JOURNAL_METRICS, slice_of(line), err);
}

static void take_sample(struct sandboxes *all, struct live *live)
{
    struct sandbox_status status = {0};
    struct error err;

    if (live->depth != DEPTH_RUNNING)
        return;
    if (sandbox_refresh(all, live->sandbox.id, &status, &err) < 0 ||
        (status.cause == END_NONE && !status.frozen &&
         append_sample(all, live, &status.usage, &err) < 0))
        log_warning("measure %s: %s", live->sandbox.id, err.message);
}

static bool has_rested(struct live *live, int64_t duration_ms)
{
    WITH_LOCK(&live->lock);

    return live->is_resting && clock_now_ms() - live->cpu_since_ms >= duration_ms;
}

void metrics_sample(struct sandboxes *all, struct live *live)
{
    if (!live->is_resting || has_rested(live, REST_MS))
        take_sample(all, live);
}

static int read_journal(struct sandboxes *all, const char *id, struct buffer *samples,
                        struct error *err)
{
    _auto_live_ struct live *live = registry_find(all, slice_of(id));
    if (!live)
        return journal_read(all->journal_fd, id, JOURNAL_METRICS, samples, err);

    if (!live->sampled || has_rested(live, METRICS_INTERVAL_MS))
        take_sample(all, live);
    WITH_LOCK(&live->lock);
    return journal_read(all->journal_fd, id, JOURNAL_METRICS, samples, err);
}

int metrics_read(struct sandboxes *all, const char *id, struct buffer *ret_samples,
                 struct error *err)
{
    struct buffer samples = BUFFER(JOURNAL_MAX);

    int r = read_journal(all, id, &samples, err);
    if (r < 0)
        buffer_free(&samples);
    else
        *ret_samples = samples;
    return r;
}

static bool take_number(struct slice *line, int64_t *ret_number)
{
    struct slice field;

    return slice_take_field(line, ' ', &field) && slice_to_int(field, 0, INT64_MAX, ret_number);
}

bool metrics_next(struct slice *samples, struct metric *ret_metric)
{
    for (struct slice line; slice_take_until(samples, '\n', &line);) {
        struct metric m = {0};

        if (take_number(&line, &m.unix_ms) && take_number(&line, &m.cpu_basis_points) &&
            take_number(&line, &m.memory_bytes) && take_number(&line, &m.memory_cache_bytes) &&
            take_number(&line, &m.disk_used_bytes) && take_number(&line, &m.disk_total_bytes)) {
            *ret_metric = m;
            return true;
        }
    }
    return false;
}
