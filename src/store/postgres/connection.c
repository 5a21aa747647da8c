#include "store/postgres/connection.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"

#define RETRY_MS 100
#define RESULTS_MAX 4

/* A node that is cut off in a transaction holds up all writers, until the server drops it. */
#define SESSION_SETTINGS                                                                         \
    "SET statement_timeout = %" PRId64 "; SET idle_in_transaction_session_timeout = '5s';"       \
    "SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 1; SET tcp_user_timeout = 8000;" \
    "SET default_transaction_isolation = 'read committed'; SET jit = off"

/* A statement is prepared once for each combination of types that it is given. */
struct prepared {
    const char *sql;
    int count;
    Oid types[PARAMETERS_MAX];
};

struct results {
    size_t count;
    PGresult *items[RESULTS_MAX];
};

static void results_free(struct results *results)
{
    while (results->count)
        PQclear(results->items[--results->count]);
}

void pg_close(struct pg_connection *connection)
{
    PQfinish(connection->link);
    free(connection->prepared);
    *connection = (struct pg_connection){0};
}

static int fail_link(struct pg_connection *connection, int code, struct error *err)
{
    const char *reason = PQerrorMessage(connection->link);

    fail(err, code, "database: %.*s", (int)strcspn(reason, "\n"), reason);
    pg_close(connection);
    return code;
}

static int fail_result(const PGresult *result, struct error *err)
{
    static const struct {
        const char *prefix; /* of the SQLSTATE */
        int code;
    } codes[] = {
        {"23505", -EEXIST}, {"53100", -ENOSPC}, {"57014", -EBUSY}, {"40", -EBUSY}, {"08P01", -EIO},
        {"57", -EAGAIN},    {"08", -EAGAIN},    {"25", -EAGAIN},   {"", -EIO},
    };
    struct slice state = slice_of(PQresultErrorField(result, PG_DIAG_SQLSTATE) ?: "08");
    size_t i = 0;

    while (!slice_starts_with(state, codes[i].prefix))
        i++;
    return fail(err, codes[i].code, "database: %s",
                PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY) ?: "the connection was lost");
}

/* Sends what is queued, and reads until PQgetResult() will not block. */
static int await_result(struct pg_connection *connection, int64_t deadline, struct error *err)
{
    PGconn *link = connection->link;

    for (;;) {
        int unsent = PQflush(link);
        if (unsent < 0 || PQstatus(link) != CONNECTION_OK)
            return fail_link(connection, -EAGAIN, err);
        if (!PQisBusy(link))
            return 0;
        if (fd_wait(PQsocket(link), unsent ? POLLIN | POLLOUT : POLLIN, deadline) < 0) {
            pg_close(connection);
            return fail(err, -EAGAIN, "database: it did not answer in time");
        }
        if (!PQconsumeInput(link))
            return fail_link(connection, -EAGAIN, err);
    }
}

/* Reads to the end of a pipeline or a script, keeps the results up to the first failure, and
 * returns that. */
static int collect(struct pg_connection *connection, struct results *results, int64_t deadline,
                   struct error *err)
{
    bool is_pipeline = PQpipelineStatus(connection->link) != PQ_PIPELINE_OFF;

    for (int r = 0;;) {
        if (await_result(connection, deadline, err) < 0)
            return err->code;

        PGresult *result = PQgetResult(connection->link);
        ExecStatusType status = PQresultStatus(result);
        if (!result && !is_pipeline)
            return r;
        if (result && r == 0 && status == PGRES_FATAL_ERROR)
            r = fail_result(result, err);
        if (result && r == 0 && results->count < RESULTS_MAX)
            results->items[results->count++] = result;
        else
            PQclear(result);

        if (r == -EAGAIN) {
            pg_close(connection);
            return r;
        }
        if (status == PGRES_PIPELINE_SYNC)
            return PQexitPipelineMode(connection->link) ? r : fail_link(connection, -EAGAIN, err);
    }
}

static int fail_closed(struct error *err)
{
    return fail(err, -EAGAIN, "database: the connection was lost during a transaction");
}

int pg_run_script(struct pg_connection *connection, const char *script, int64_t deadline,
                  struct error *err)
{
    _cleanup_(results_free) struct results results = {0};

    if (!connection->link)
        return fail_closed(err);
    if (!PQsendQuery(connection->link, script))
        return fail_link(connection, -EAGAIN, err);
    return collect(connection, &results, deadline, err);
}

static size_t find_prepared(const struct pg_connection *connection, const struct prepared *wanted)
{
    size_t i = 0;

    for (const struct prepared *it = connection->prepared; i < connection->prepared_count; i++)
        if (it[i].sql == wanted->sql && it[i].count == wanted->count &&
            memcmp(it[i].types, wanted->types, sizeof wanted->types) == 0)
            break;
    return i;
}

static bool send_plain(PGconn *link, const char *sql)
{
    return !sql || PQsendQueryParams(link, sql, 0, NULL, NULL, NULL, NULL, 0);
}

int pg_run(struct pg_connection *connection, const struct pg_statement *statement, int64_t deadline,
           struct store_rows *ret_rows, struct error *err)
{
    _cleanup_(parameters_free) struct parameters given = {0};
    _cleanup_(results_free) struct results results = {0};
    PGconn *link = connection->link;
    char name[24];

    if (!link)
        return fail_closed(err);
    if (parameters_fill(&given, statement->sql, statement->args, err) < 0)
        return err->code;

    struct prepared wanted = {statement->sql, given.count};
    memcpy(wanted.types, given.types, sizeof wanted.types);
    size_t number = find_prepared(connection, &wanted);
    bool is_new = number == connection->prepared_count;
    (void)snprintf(name, sizeof name, "s%zu", number);

    if (!PQenterPipelineMode(link) || !send_plain(link, statement->before) ||
        (is_new && !PQsendPrepare(link, name, statement->sql, given.count, given.types)) ||
        !PQsendQueryPrepared(link, name, given.count, given.values, given.lengths, given.formats,
                             1) ||
        !send_plain(link, statement->after) || !PQpipelineSync(link))
        return fail_link(connection, -EAGAIN, err);

    int r = collect(connection, &results, deadline, err);
    size_t place = (statement->before != NULL) + (size_t)is_new;
    if (is_new && connection->link && results.count >= place) {
        connection->prepared = xreallocarray(connection->prepared, number + 1, sizeof wanted);
        connection->prepared[connection->prepared_count++] = wanted;
    }
    if (r < 0)
        return r;
    return rows_from_result(results.items[place], ret_rows, err)
               ?: (int)strtol(PQcmdTuples(results.items[place]), NULL, 10);
}

static void ignore_notice(void *context, const char *message)
{
    (void)context, (void)message;
}

/* A server says nothing to an idle client but goodbye. */
static bool is_sound(const struct pg_connection *connection)
{
    struct pollfd socket = {PQsocket(connection->link), POLLIN};

    return connection->link && poll(&socket, 1, 0) == 0;
}

int pg_connect(struct pg_connection *connection, const char *url, int64_t patience_ms,
               int64_t deadline, struct error *err)
{
    /* The URL comes last, and so overrides the others. Our user has no home to look in. */
    static const char *const keys[] = {
        "application_name",     "connect_timeout", "gssencmode",      "sslcert",
        "target_session_attrs", "dbname",          "client_encoding", NULL};
    const char *const values[] = {"areia",      "2", "disable", "/nonexistent",
                                  "read-write", url, "UTF8",    NULL};
    int refusals = 0;

    if (is_sound(connection))
        return 0;
    for (pg_close(connection);; clock_sleep_ms(RETRY_MS)) {
        connection->link = PQconnectdbParams(keys, values, true);
        if (PQstatus(connection->link) == CONNECTION_OK)
            break;
        fail_link(connection, -EAGAIN, err);
        if (clock_now_ms() >= deadline)
            return -EAGAIN;

        /* One refusal from a server that is up may only mean that it has just come up. */
        PGPing answer = PQpingParams(keys, values, true);
        if (answer == PQPING_NO_ATTEMPT || (answer == PQPING_OK && ++refusals > 1))
            return -EAGAIN;
    }

    _auto_free_ char *settings = xasprintf(SESSION_SETTINGS, patience_ms);
    PQsetNoticeProcessor(connection->link, ignore_notice, NULL);
    PQsetnonblocking(connection->link, true);
    int r = pg_run_script(connection, settings, deadline_in(patience_ms), err);
    if (r < 0)
        pg_close(connection);
    return r;
}
