/* Prometheus metrics for the operator, and the audit log for each team. */
#include <errno.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <time.h>

#include "api/route.h"
#include "api/trace.h"
#include "sandbox/seed.h"
#include "store/audit.h"

#define METRICS_MAX (64 * MIB)
#define LIVE_BY_TEAM(value, depth)                                                           \
    "SELECT name, CAST(" value " AS BIGINT) FROM sandboxes JOIN teams ON teams.id = team_id" \
    " WHERE cause = 0 AND depth " depth " GROUP BY name"

/* Each query gives a team's name, which needs no escaping, and its value. */
static const struct gauge {
    const char *name, *help, *sql;
    double unit;
} gauges[] = {
    {"areia_sandboxes", "Sandboxes that run.", LIVE_BY_TEAM("count(*)", "= 0"), 1},
    {"areia_sandbox_cpus", "The sum of their CPU limits.", LIVE_BY_TEAM("sum(cpu)", "= 0"), 1},
    {"areia_sandbox_memory_bytes", "The sum of their memory limits.",
     LIVE_BY_TEAM("sum(memory_mb)", "= 0"), MIB},
    {"areia_paused_sandboxes", "Sandboxes that are paused.", LIVE_BY_TEAM("count(*)", "<> 0"), 1},
    {"areia_saved_bytes", "The disk space of paused sandboxes and snapshots.",
     "SELECT name, CAST(sum(bytes) AS BIGINT) FROM saved_states JOIN teams ON teams.id = team_id"
     " GROUP BY name",
     1},
    {"areia_credits", "The balance of a metered team.",
     "SELECT name, balance FROM credit_balances JOIN teams ON teams.id = team_id", 1e-6},
};

static void describe(struct buffer *out, const char *name, const char *type, const char *help)
{
    buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static int format_gauge(struct buffer *out, struct store *store, const struct gauge *gauge,
                        struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(store, gauge->sql, NULL, &rows, err);
    describe(out, gauge->name, "gauge", gauge->help);
    for (size_t i = 0; i < rows.count; i++)
        buffer_printf(out, "%s{team=\"%s\"} %.15g\n", gauge->name, store_row(&rows, i)[0].bytes.ptr,
                      (double)store_row(&rows, i)[1].number * gauge->unit);
    return r;
}

static void format_host(struct buffer *out, const struct instance *instance)
{
    _auto_free_ char *store = xasprintf("%s/store", instance->run);
    struct statvfs disk;
    struct timespec cpu;

    describe(out, "areia_build_info", "gauge", "The release.");
    buffer_printf(out, "areia_build_info{version=\"" AREIA_VERSION "\"} 1\n");
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
    describe(out, "process_cpu_seconds_total", "counter", "CPU time of the gateway.");
    buffer_printf(out, "process_cpu_seconds_total %ld.%09ld\n", cpu.tv_sec, cpu.tv_nsec);
    if (statvfs(store, &disk) < 0)
        return;
    describe(out, "areia_disk_free_bytes", "gauge", "Room on the data folder's disk.");
    buffer_printf(out, "areia_disk_free_bytes %" PRIu64 "\n",
                  (uint64_t)disk.f_bavail * disk.f_frsize);
}

static int serve_metrics(struct api_call *call, struct error *err)
{
    _auto_buffer_ struct buffer text = BUFFER(METRICS_MAX);
    struct slice token = api_bearer(call->exchange);

    if (token.len != SEED_TEXT_SIZE - 1 || sodium_memcmp(token.ptr, call->metrics_token, token.len))
        return fail(err, -EACCES, "send the bearer token that `areia metrics-token` prints");

    for (size_t i = 0; i < ARRAY_SIZE(gauges); i++)
        if (format_gauge(&text, call->store, &gauges[i], err) < 0)
            return err->code;
    format_host(&text, call->instance);
    trace_format_counts(&text);
    http_respond(call->exchange, 200, "text/plain; version=0.0.4", buffer_slice(&text));
    return 0;
}

static int list_audit(struct api_call *call, struct error *err)
{
    int64_t limit = API_PAGE_MAX, after = 0;

    call->reply = json_array();
    if (json_read_int(call->query, "limit", 1, API_PAGE_MAX, &limit, err) < 0 ||
        json_read_int(call->query, "nextToken", 0, INT64_MAX, &after, err) < 0 ||
        audit_list(call->store, call->team.id, after, limit + 1, call->reply, err) < 0)
        return err->code;

    if (json_array_remove(call->reply, (size_t)limit) == 0) {
        const json_t *last = json_array_get(call->reply, (size_t)limit - 1);
        (void)snprintf(call->next_token, sizeof call->next_token, "%" JSON_INTEGER_FORMAT,
                       json_integer_value(json_field(last, "number")));
    }
    return 0;
}

const struct api_route monitoring_routes[] = {
    {"GET", "/metrics", .serve = serve_metrics, .checks_caller = true},
    {"GET", "/areia/v1/audit", 200, list_audit},
    {0},
};
