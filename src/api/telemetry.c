/* The routes for logs and metrics. They serve ended sandboxes too. */
#include <errno.h>
#include <string.h>

#include "api/node.h"
#include "api/query.h"
#include "api/route.h"
#include "sandbox/logs.h"
#include "sandbox/metrics.h"

#define LOG_PAGE_MAX 1000
#define METRIC_POINTS_MAX 1000

struct log_query {
    int64_t cursor_unix_ms; /* where to start, in either direction; it is included */
    int64_t limit;
    bool backward;
    enum log_level min_level;
    struct slice search;
};

static bool log_matches(const struct log_query *query, const struct log_entry *entry)
{
    return (query->backward ? entry->unix_ms <= query->cursor_unix_ms
                            : entry->unix_ms >= query->cursor_unix_ms) &&
           entry->level >= query->min_level &&
           memmem(entry->message.ptr, entry->message.len, query->search.ptr, query->search.len);
}

static json_t *render_log_entry(const struct log_entry *entry)
{
    return json_pack("{s:o, s:s, s:o, s:{s:o}}", "timestamp", json_from_time(entry->unix_ms),
                     "level", log_level_name(entry->level), "message",
                     json_from_bytes(entry->message), "fields", "logger",
                     json_from_bytes(entry->logger));
}

static int select_logs(struct api_call *call, const struct log_query *query, json_t *entries,
                       struct error *err)
{
    _auto_record_ struct record record = {0};
    _auto_buffer_ struct buffer log = {0};
    struct log_entry entry;
    int64_t skip = -query->limit;

    if (api_load_record(call, &record, err) < 0 ||
        logs_read(call->sandboxes, &record, &log, err) < 0)
        return err->code;

    for (struct slice rest = buffer_slice(&log); query->backward && logs_next(&rest, &entry);)
        skip += log_matches(query, &entry);

    for (struct slice rest = buffer_slice(&log); logs_next(&rest, &entry);) {
        size_t count = json_array_size(entries);

        if ((int64_t)count < query->limit && log_matches(query, &entry) && skip-- <= 0)
            json_array_insert_new(entries, query->backward ? 0 : count, render_log_entry(&entry));
    }
    return 0;
}

/* The older form has each entry as JSON inside a string. */
static json_t *render_log_line(json_t *entry)
{
    _auto_json_ json_t *fields = json_pack(
        "{s:O, s:O, s:O}", "level", json_field(entry, "level"), "logger",
        json_field(json_field(entry, "fields"), "logger"), "message", json_field(entry, "message"));
    _auto_free_ char *line = json_to_text(fields);

    return json_pack("{s:O, s:s}", "timestamp", json_field(entry, "timestamp"), "line", line);
}

static int show_logs_v1(struct api_call *call, struct error *err)
{
    struct log_query query = {.limit = LOG_PAGE_MAX, .search = SLICE("")};
    json_t *lines = json_array(), *entries = json_array();

    call->reply = json_pack("{s:o, s:o}", "logs", lines, "logEntries", entries);
    if (json_read_int(call->query, "start", 0, INT64_MAX, &query.cursor_unix_ms, err) < 0 ||
        json_read_int(call->query, "limit", 0, LOG_PAGE_MAX, &query.limit, err) < 0 ||
        select_logs(call, &query, entries, err) < 0)
        return err->code;

    for (size_t i = 0; i < json_array_size(entries); i++)
        json_array_append_new(lines, render_log_line(json_array_get(entries, i)));
    return 0;
}

static int show_logs_v2(struct api_call *call, struct error *err)
{
    struct log_query query = {
        .limit = LOG_PAGE_MAX,
        .search = json_slice(json_field(call->query, "search")),
    };
    struct slice level = json_slice(json_field(call->query, "level"));
    json_t *entries = json_array();

    call->reply = json_pack("{s:o}", "logs", entries);
    if (query_read_choice(call->query, "direction", "forward", "backward", &query.backward, err) <
        0)
        return err->code;
    if (level.len && !log_level_parse(level, &query.min_level))
        return fail(err, -EINVAL, "'level' must be debug, info, warn or error");

    query.cursor_unix_ms = query.backward ? INT64_MAX : 0;
    if (json_read_int(call->query, "cursor", 0, INT64_MAX, &query.cursor_unix_ms, err) < 0 ||
        json_read_int(call->query, "limit", 0, LOG_PAGE_MAX, &query.limit, err) < 0)
        return err->code;
    return select_logs(call, &query, entries, err);
}

static json_t *render_metric(const struct metric *metric, const struct sandbox_size *size)
{
    json_t *object = json_object();

    json_object_set_new(object, "timestamp", json_from_time(metric->unix_ms));
    json_object_set_new(object, "timestampUnix", json_integer(metric->unix_ms / 1000));
    json_object_set_new(object, "cpuCount", json_integer(size->cpu));
    json_object_set_new(object, "cpuUsedPct", json_real((double)metric->cpu_basis_points / 100));
    json_object_set_new(object, "memUsed", json_integer(metric->memory_bytes));
    json_object_set_new(object, "memCache", json_integer(metric->memory_cache_bytes));
    json_object_set_new(object, "memTotal", json_integer((json_int_t)size->memory_mb << 20));
    json_object_set_new(object, "diskUsed", json_integer(metric->disk_used_bytes));
    json_object_set_new(object, "diskTotal", json_integer(metric->disk_total_bytes));
    return object;
}

static bool next_in_range(struct slice *samples, int64_t start_s, int64_t end_s,
                          struct metric *metric)
{
    while (metrics_next(samples, metric))
        if (metric->unix_ms / 1000 >= start_s && metric->unix_ms / 1000 <= end_s)
            return true;
    return false;
}

static int show_metrics(struct api_call *call, struct error *err)
{
    _auto_record_ struct record record = {0};
    _auto_buffer_ struct buffer samples = {0};
    int64_t start_s = 0, end_s = INT64_MAX;
    struct metric metric;
    size_t left = 0;

    if (json_read_int(call->query, "start", 0, INT64_MAX, &start_s, err) < 0 ||
        json_read_int(call->query, "end", 0, INT64_MAX, &end_s, err) < 0 ||
        api_load_record(call, &record, err) < 0 ||
        metrics_read(call->sandboxes, record.id, &samples, err) < 0)
        return err->code;
    if (start_s > end_s)
        return fail(err, -EINVAL, "'start' is after 'end'");

    for (struct slice rest = buffer_slice(&samples); next_in_range(&rest, start_s, end_s, &metric);)
        left++;

    /* A long range is thinned evenly, in a way that keeps its newest sample. */
    size_t stride = left / METRIC_POINTS_MAX + 1;
    call->reply = json_array();
    for (struct slice rest = buffer_slice(&samples); next_in_range(&rest, start_s, end_s, &metric);)
        if (--left % stride == 0)
            json_array_append_new(call->reply, render_metric(&metric, &record.spec.size));
    return 0;
}

static int add_latest_metric(struct api_call *call, struct slice id, json_t *latest,
                             struct error *err)
{
    _auto_sandbox_ struct sandbox *sandbox = sandbox_find(call->sandboxes, id);
    _auto_buffer_ struct buffer samples = {0};
    struct metric metric = {0};

    if (!sandbox || strcmp(sandbox->team_id, call->team.id) != 0)
        return 0;

    int r = metrics_read(call->sandboxes, sandbox->id, &samples, err);
    for (struct slice rest = buffer_slice(&samples); metrics_next(&rest, &metric);)
        continue;
    if (metric.unix_ms)
        json_object_set_new(latest, sandbox->id, render_metric(&metric, &sandbox->spec.size));
    return r;
}

static int show_latest_metrics(struct api_call *call, struct error *err)
{
    struct slice ids = json_slice(json_field(call->query, "sandbox_ids")), id;
    json_t *latest = json_object();

    call->reply = json_pack("{s:o}", "sandboxes", latest);
    int r = json_require(call->query, "sandbox_ids", err);
    for (size_t count = 0; r >= 0 && slice_take_field(&ids, ',', &id); count++)
        r = count < API_PAGE_MAX
                ? add_latest_metric(call, id, latest, err)
                : fail(err, -EINVAL, "'sandbox_ids' has more than %d entries", API_PAGE_MAX);
    if (r >= 0)
        peers_add_metrics(call, json_slice(json_field(call->query, "sandbox_ids")), latest);
    return r;
}

const struct api_route telemetry_routes[] = {
    {"GET", "/sandboxes/{}/logs", 200, show_logs_v1},
    {"GET", "/v2/sandboxes/{}/logs", 200, show_logs_v2},
    {"GET", "/sandboxes/{}/metrics", 200, show_metrics},
    {"GET", "/sandboxes/metrics", 200, show_latest_metrics},
    {0},
};
