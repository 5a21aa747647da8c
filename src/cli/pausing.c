/* `areia pause`, `areia resume`, `areia fork` and `areia snapshot`. */
#include <stdlib.h>

#include "cli/client/output.h"
#include "cli/client/remote.h"
#include "cli/command.h"

struct pausing_settings {
    bool no_memory;
    int64_t timeout_s, count;
};

/* Takes over `body`. */
static int post(const char *id, const char *action, json_t *body, json_t **ret_reply,
                struct error *err)
{
    _auto_free_ char *path = remote_path("/sandboxes/", id, action);
    _auto_remote_ struct remote remote = {0};

    int r = remote_open(&remote, err);
    if (r >= 0)
        r = remote_json(&remote, (struct remote_call){"POST", path, .patient = true}, body,
                        ret_reply, err);
    json_decref(body);
    return r;
}

static void print_member(FILE *stream, const char *prefix, const json_t *object, const char *key)
{
    _auto_free_ char *text = output_printable(json_slice(json_field(object, key)));

    fprintf(stream, "%s%s\n", prefix, text);
}

static int run_pause(const void *options, char **args, struct error *err)
{
    const struct pausing_settings *settings = options;

    return post(args[0], "/pause", json_pack("{sb}", "memory", !settings->no_memory), NULL, err);
}

static int run_resume(const void *options, char **args, struct error *err)
{
    const struct pausing_settings *settings = options;
    json_t *body = json_pack("{sb sI}", "memory", !settings->no_memory, "timeout",
                             (json_int_t)settings->timeout_s);

    return post(args[0], "/connect", body, NULL, err);
}

static int run_fork(const void *options, char **args, struct error *err)
{
    const struct pausing_settings *settings = options;
    json_t *body = json_pack("{sI sI}", "count", (json_int_t)settings->count, "timeout",
                             (json_int_t)settings->timeout_s);
    _auto_json_ json_t *results = NULL;
    int status = EXIT_SUCCESS;

    if (post(args[0], "/fork", body, &results, err) < 0)
        return err->code;
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *result = json_array_get(results, i), *child = json_field(result, "sandbox");

        if (child) {
            print_member(stdout, "", child, "sandboxID");
        } else {
            print_member(stderr, "areia fork: ", json_field(result, "error"), "message");
            status = EXIT_FAILURE;
        }
    }
    return status;
}

static int run_snapshot(const void *options, char **args, struct error *err)
{
    const struct pausing_settings *settings = options;
    json_t *body = json_pack("{sb so*}", "memory", !settings->no_memory, "name",
                             args[1] ? json_from_bytes(slice_of(args[1])) : NULL);
    _auto_json_ json_t *snapshot = NULL;

    if (post(args[0], "/snapshots", body, &snapshot, err) < 0)
        return err->code;
    print_member(stdout, "", snapshot, "snapshotID");
    return 0;
}

#define FIELD(name) offsetof(struct pausing_settings, name)

static const struct option_spec memory_options[] = {
    {OPTION_FLAG, FIELD(no_memory), "no-memory",
     .help = "Keep the files, and none of the processes"},
    {0},
};

static const struct option_spec timeout_options[] = {
    {OPTION_NUMBER, FIELD(timeout_s), "timeout", .placeholder = "SECONDS", .fallback = "300",
     .min = 1, .max = INT32_MAX, .help = "How long to run from now"},
    {0},
};

static const struct option_spec resume_options[] = {
    {OPTION_GROUP, .group = timeout_options},
    {OPTION_GROUP, .group = memory_options},
    {0},
};

static const struct option_spec fork_options[] = {
    {OPTION_NUMBER, FIELD(count), "count", 'n', .placeholder = "N", .fallback = "1", .min = 1,
     .max = 100, .help = "How many copies"},
    {OPTION_GROUP, .group = timeout_options},
    {0},
};

const struct command pausing_commands[] = {
    {
        .name = "pause",
        .arguments = "ID",
        .summary = "Pause a sandbox, with its memory",
        .min_arguments = 1,
        .max_arguments = 1,
        .options = memory_options,
        .settings_size = sizeof(struct pausing_settings),
        .run = run_pause,
    },
    {
        .name = "resume",
        .arguments = "ID",
        .summary = "Let a paused sandbox go on",
        .min_arguments = 1,
        .max_arguments = 1,
        .options = resume_options,
        .settings_size = sizeof(struct pausing_settings),
        .run = run_resume,
    },
    {
        .name = "fork",
        .arguments = "ID",
        .summary = "Copy a running sandbox, and print the IDs of the copies",
        .min_arguments = 1,
        .max_arguments = 1,
        .options = fork_options,
        .settings_size = sizeof(struct pausing_settings),
        .run = run_fork,
    },
    {
        .name = "snapshot",
        .arguments = "ID [NAME]",
        .summary = "Save a running sandbox as a template, and print its name",
        .min_arguments = 1,
        .max_arguments = 2,
        .options = memory_options,
        .settings_size = sizeof(struct pausing_settings),
        .run = run_snapshot,
    },
    {0},
};
