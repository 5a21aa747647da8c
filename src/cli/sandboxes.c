/* `areia ls`, `areia logs` and `areia kill`: sandboxes from the outside. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

#include "base/clock.h"
#include "cli/client/output.h"
#include "cli/client/session.h"
#include "cli/command.h"

#define LIST_PATH "/areia/v1/sandboxes?state=running,paused"
#define FOLLOW_INTERVAL_MS 400

struct sandboxes_settings {
    bool all, quiet, follow, json;
};

static const struct column sandbox_columns[] = {
    {"ID", "sandboxID"},      {"TEMPLATE", "templateID"}, {"STATE", "state"},
    {"STARTED", "startedAt"}, {"END", "endAt"},           {"CPU", "cpuCount"},
    {"MIB", "memoryMB"},      {"METADATA", "metadata"},   {0},
};

static int run_list(const void *options, char **args, struct error *err)
{
    const struct sandboxes_settings *settings = options;
    _auto_remote_ struct remote remote = {0};
    _auto_json_ json_t *sandboxes = NULL;

    (void)args;
    if (remote_open(&remote, err) < 0 ||
        remote_list(&remote, settings->all ? LIST_PATH ",ended" : LIST_PATH, &sandboxes, err) < 0)
        return err->code;
    if (settings->json)
        return output_json(take_ptr(&sandboxes), err);

    for (size_t i = 0; i < json_array_size(sandboxes); i++) {
        json_t *sandbox = json_array_get(sandboxes, i), *cause = json_field(sandbox, "endCause");
        if (cause)
            json_object_set_new(sandbox, "state", json_sprintf("ended: %s", json_slice(cause).ptr));
        if (settings->quiet)
            puts(json_slice(json_field(sandbox, "sandboxID")).ptr);
    }
    if (!settings->quiet)
        output_table(sandbox_columns, sandboxes);
    return 0;
}

/* Of a timestamp as clock_format() writes it; -1 for anything else. */
static int64_t parse_time(const char *text)
{
    struct tm parts = {0};
    struct slice rest = slice_of(strptime(text, "%Y-%m-%dT%H:%M:%S.", &parts)), digits;
    int64_t milliseconds;

    if (!slice_take(&rest, 3, &digits) || !slice_to_int(digits, 0, 999, &milliseconds))
        return -1;
    return (int64_t)timegm(&parts) * 1000 + milliseconds;
}

static int print_entry(json_t *entry, bool json, struct error *err)
{
    if (json)
        return output_json(json_incref(entry), err);

    _auto_free_ char *line =
        xasprintf("%s  %-5s  %-5s  %s", json_slice(json_field(entry, "timestamp")).ptr,
                  json_slice(json_field(entry, "level")).ptr,
                  json_slice(json_field(json_field(entry, "fields"), "logger")).ptr,
                  json_slice(json_field(entry, "message")).ptr);
    _auto_free_ char *printable = output_printable(slice_of(line));
    puts(printable);
    return 0;
}

/* Prints the next page, and returns the number of its entries. No two have the same time. */
static int print_log_page(struct remote *remote, const char *id, int64_t *cursor, bool json,
                          struct error *err)
{
    _auto_free_ char *query = xasprintf("/logs?direction=forward&cursor=%" PRId64, *cursor);
    _auto_free_ char *path = remote_path("/v2/sandboxes/", id, query);
    _auto_json_ json_t *reply = NULL;

    int r = remote_json(remote, (struct remote_call){"GET", path}, NULL, &reply, err);
    const json_t *entries = json_field(reply, "logs");
    for (size_t i = 0; r == 0 && i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);
        int64_t time = parse_time(json_slice(json_field(entry, "timestamp")).ptr);
        if (time < *cursor)
            return fail(err, -EBADMSG, "the server sent log entries out of order");
        *cursor = time + 1;
        r = print_entry(entry, json, err);
    }
    fflush(stdout);
    return r < 0 ? r : (int)json_array_size(entries);
}

static int is_running(struct remote *remote, const char *id, struct error *err)
{
    _auto_free_ char *path = remote_path("/areia/v1/sandboxes/", id, "");
    _auto_json_ json_t *sandbox = NULL;

    int r = remote_json(remote, (struct remote_call){"GET", path}, NULL, &sandbox, err);
    return r < 0 ? r : !json_field(sandbox, "endCause");
}

static int run_logs(const void *options, char **args, struct error *err)
{
    const struct sandboxes_settings *settings = options;
    _auto_remote_ struct remote remote = {0};
    int64_t cursor = 0;

    int r = remote_open(&remote, err);
    while (r == 0) {
        /* Asked first, so that the lines about the sandbox's end are not missed. */
        int more = settings->follow ? is_running(&remote, args[0], err) : 0;
        if (more < 0)
            return more;
        do
            r = print_log_page(&remote, args[0], &cursor, settings->json, err);
        while (r > 0);
        if (!more)
            break;
        clock_sleep_ms(FOLLOW_INTERVAL_MS);
    }
    return r;
}

static int choose_victims(struct remote *remote, char **args, json_t *ids, struct error *err)
{
    _auto_json_ json_t *running = NULL;

    int r = args[0] ? 0 : remote_list(remote, LIST_PATH, &running, err);
    for (size_t i = 0; i < json_array_size(running); i++)
        json_array_append(ids, json_field(json_array_get(running, i), "sandboxID"));
    for (; *args; args++)
        json_array_append_new(ids, json_from_bytes(slice_of(*args)));
    return r;
}

static int run_kill(const void *options, char **args, struct error *err)
{
    const struct sandboxes_settings *settings = options;
    _auto_json_ json_t *ids = json_array();
    _auto_json_ json_t *killed = json_array();
    _auto_remote_ struct remote remote = {0};
    int status = EXIT_SUCCESS;

    if (settings->all == (args[0] != NULL))
        return fail(err, -EINVAL, "give either the IDs of sandboxes or --all");
    if (remote_open(&remote, err) < 0 || choose_victims(&remote, args, ids, err) < 0)
        return err->code;

    for (size_t i = 0; i < json_array_size(ids); i++) {
        const char *id = json_slice(json_array_get(ids, i)).ptr;
        int r = session_kill(&remote, id, err);
        if (r == 0) {
            json_array_append(killed, json_array_get(ids, i));
            if (!settings->json)
                puts(id);
        } else if (r != -ENOENT || !settings->all) {
            fprintf(stderr, "areia kill: %s\n", err->message);
            status = EXIT_FAILURE;
        }
    }
    return settings->json && output_json(take_ptr(&killed), err) < 0 ? err->code : status;
}

#define FIELD(name) offsetof(struct sandboxes_settings, name)

static const struct option_spec list_options[] = {
    {OPTION_FLAG, FIELD(all), "all", 'a', .help = "Also those that have ended, with the cause"},
    {OPTION_FLAG, FIELD(quiet), "quiet", 'q', .help = "Print only the IDs"},
    {OPTION_FLAG, FIELD(json), "json", .help = "Print a JSON array"},
    {0},
};

static const struct option_spec logs_options[] = {
    {OPTION_FLAG, FIELD(follow), "follow", 'f', .help = "Go on until the sandbox ends"},
    {OPTION_FLAG, FIELD(json), "json", .help = "Print one JSON object a line"},
    {0},
};

static const struct option_spec kill_options[] = {
    {OPTION_FLAG, FIELD(all), "all", .help = "All running and paused sandboxes of the team"},
    {OPTION_FLAG, FIELD(json), "json", .help = "Print the IDs as a JSON array"},
    {0},
};

const struct command sandbox_commands[] = {
    {
        .name = "ls",
        .summary = "List the team's sandboxes",
        .options = list_options,
        .settings_size = sizeof(struct sandboxes_settings),
        .run = run_list,
    },
    {
        .name = "logs",
        .arguments = "ID",
        .summary = "Show a sandbox's log, also after it has ended",
        .min_arguments = 1,
        .max_arguments = 1,
        .options = logs_options,
        .settings_size = sizeof(struct sandboxes_settings),
        .run = run_logs,
    },
    {
        .name = "kill",
        .arguments = "ID...",
        .summary = "End sandboxes and erase them",
        .max_arguments = SIZE_MAX,
        .options = kill_options,
        .settings_size = sizeof(struct sandboxes_settings),
        .run = run_kill,
    },
    {0},
};
