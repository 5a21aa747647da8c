#include "api/trace.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/log.h"
#include "base/thread.h"
#include "store/audit.h"

#define OWN_ID_SIZE 17
#define ID_CHARACTERS RANDOM_ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_."
#define SERIES_MAX 2048 /* a few statuses for each of some hundred routes */
#define NS_PER_SECOND 1e9

static const double bounds_s[] = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5, 30};

struct series {
    const char *method, *route;
    int status;
    uint64_t count, total_ns, within[ARRAY_SIZE(bounds_s)];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct series all[SERIES_MAX];
static size_t series_count;

static int64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * (int64_t)NS_PER_SECOND + now.tv_nsec;
}

void trace_begin(struct trace *trace, struct http_exchange *exchange, bool announced)
{
    struct slice given = http_header(exchange, "X-Request-Id");
    char id[LOG_REQUEST_SIZE];

    if (given.len == 0 || !slice_copy(given, id, sizeof id) || id[strspn(id, ID_CHARACTERS)])
        random_text(id, OWN_ID_SIZE, RANDOM_HEX);
    log_set_request(id);
    audit_set_actor("anonymous", NULL);
    if (announced)
        http_add_header(exchange, "X-Request-Id", "%s", id);
    *trace = (struct trace){.started_ns = now_ns(), .method = "", .route = "unknown"};
}

static void count(const struct trace *trace, int status, int64_t elapsed_ns)
{
    WITH_LOCK(&lock);
    struct series *series = all, *end = all + series_count;

    while (series < end && (series->route != trace->route || series->method != trace->method ||
                            series->status != status))
        series++;
    if (series == all + SERIES_MAX)
        return;
    if (series == end)
        all[series_count++] = (struct series){trace->method, trace->route, status};

    series->count++;
    series->total_ns += (uint64_t)elapsed_ns;
    for (size_t i = 0; i < ARRAY_SIZE(bounds_s); i++)
        series->within[i] += (double)elapsed_ns <= bounds_s[i] * NS_PER_SECOND;
}

/* Without the query, which may hold a signature or a file's name. */
static void log_exchange(const struct trace *trace, const struct http_exchange *exchange,
                         int64_t elapsed_ns)
{
    _auto_free_ char *method = slice_dup(exchange->request.head.method);
    _auto_free_ char *path = slice_dup(exchange->request.head.path);
    _auto_free_ char *status = xasprintf("%d", exchange->status);
    _auto_free_ char *elapsed = xasprintf("%.3f", (double)elapsed_ns / 1e6);

    log_fields("info", "answered",
               (const char *[]){"method", method, "path", path, "route", trace->route, "status",
                                status, "ms", elapsed, "team", trace->team, NULL});
}

void trace_end(const struct trace *trace, const struct http_exchange *exchange, bool logged)
{
    int64_t elapsed_ns = now_ns() - trace->started_ns;

    /* A sandbox can answer with any number, so what is passed through counts by its class. */
    count(trace, *trace->method ? exchange->status : exchange->status / 100 * 100, elapsed_ns);
    if (logged)
        log_exchange(trace, exchange, elapsed_ns);
    log_set_request("");
}

void trace_format_counts(struct buffer *out)
{
    static const char name[] = "areia_request_duration_seconds";
    WITH_LOCK(&lock);

    buffer_printf(out, "# HELP %s Requests, to the end of the response.\n# TYPE %s histogram\n",
                  name, name);
    for (const struct series *series = all; series < all + series_count; series++) {
        _auto_free_ char *labels = xasprintf("method=\"%s\",route=\"%s\",status=\"%d\"",
                                             series->method, series->route, series->status);

        for (size_t i = 0; i < ARRAY_SIZE(bounds_s); i++)
            buffer_printf(out, "%s_bucket{%s,le=\"%g\"} %" PRIu64 "\n", name, labels, bounds_s[i],
                          series->within[i]);
        buffer_printf(out, "%s_bucket{%s,le=\"+Inf\"} %" PRIu64 "\n", name, labels, series->count);
        buffer_printf(out, "%s_sum{%s} %.6f\n", name, labels,
                      (double)series->total_ns / NS_PER_SECOND);
        buffer_printf(out, "%s_count{%s} %" PRIu64 "\n", name, labels, series->count);
    }
}
