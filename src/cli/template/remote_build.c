#include "cli/template/remote_build.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "cli/client/output.h"
#include "cli/client/remote.h"

#define POLL_MS 100
#define SETTING(field) offsetof(struct remote_build_settings, field)

const struct option_spec remote_build_options[] = {
    {OPTION_LIST, SETTING(commands), "run", .placeholder = "COMMAND",
     .help = "A step, run as root; may be repeated"},
    {OPTION_TEXT, SETTING(start), "start", .placeholder = "COMMAND",
     .help = "What each sandbox starts"},
    {OPTION_TEXT, SETTING(ready), "ready", .placeholder = "COMMAND",
     .help = "What must succeed before a sandbox is handed out"},
    {OPTION_NUMBER, SETTING(cpu), "cpu", .placeholder = "N", .min = 1, .max = INT32_MAX,
     .help = "CPUs of the steps and of the template's sandboxes"},
    {OPTION_NUMBER, SETTING(memory_mb), "memory-mb", .placeholder = "N", .min = 1, .max = INT32_MAX,
     .help = "Their memory"},
    {OPTION_FLAG, SETTING(no_cache), "no-cache", .help = "Run every step again"},
    {0},
};

struct order {
    struct remote remote;
    char *template_path; /* "/templates/ID" */
    json_t *accepted;
    const char *build_id;
};

static void order_free(struct order *order)
{
    remote_close(&order->remote);
    free(order->template_path);
    json_decref(order->accepted);
}

static json_t *text_or_null(const char *text)
{
    return text ? json_from_bytes(slice_of(text)) : json_null();
}

static int place(struct order *order, const char *name,
                 const struct remote_build_settings *settings, struct error *err)
{
    _auto_json_ json_t *body =
        json_pack("{s:o, s:o*, s:o*}", "name", text_or_null(name), "cpuCount",
                  settings->cpu ? json_integer(settings->cpu) : NULL, "memoryMB",
                  settings->memory_mb ? json_integer(settings->memory_mb) : NULL);
    const char *template_id = "";

    order->build_id = "";
    if (remote_open(&order->remote, err) < 0 ||
        remote_json(&order->remote, (struct remote_call){"POST", "/v3/templates"}, body,
                    &order->accepted, err) < 0 ||
        json_read_text(order->accepted, "templateID", &template_id, err) < 0 ||
        json_read_text(order->accepted, "buildID", &order->build_id, err) < 0)
        return err->code;
    order->template_path = remote_path("/templates/", template_id, "");
    return 0;
}

static void close_file(FILE **file)
{
    if (*file)
        (void)fclose(*file);
}

static int open_archive(const char *path, FILE **file, struct error *err)
{
    struct stat status;

    if (stat(path, &status) == 0 && (!S_ISREG(status.st_mode) || status.st_size == 0))
        return fail(err, -EINVAL, "%s is not an archive, as `docker save` or skopeo writes one",
                    path);
    *file = fopen(path, "re");
    return *file ? 0 : fail_errno(err, "open %s", path);
}

/* The upload is named after its build, which is the only one to use it. */
static int send_archive(struct order *order, FILE *archive, json_t *recipe, struct error *err)
{
    _auto_free_ char *folder = xasprintf("%s/files/", order->template_path);
    _auto_free_ char *path = remote_path(folder, order->build_id, "");
    _auto_json_ json_t *offer = NULL;

    if (remote_json(&order->remote, (struct remote_call){"GET", path}, NULL, &offer, err) < 0)
        return err->code;
    const char *link = strstr(json_string_value(json_field(offer, "url")) ?: "", "/areia/v1/");
    if (!link)
        return fail(err, -EBADMSG, "the server gave no link for the upload");

    json_object_set_new(recipe, "fromArchive", json_string(order->build_id));
    return remote_json(&order->remote,
                       (struct remote_call){"PUT", link, .upload = archive, .patient = true}, NULL,
                       NULL, err);
}

static int start(struct order *order, const struct remote_build_settings *settings, json_t *recipe,
                 struct error *err)
{
    _auto_free_ char *folder = xasprintf("/v2%s/builds/", order->template_path);
    _auto_free_ char *path = remote_path(folder, order->build_id, "");
    json_t *steps = json_array();

    for (size_t i = 0; i < settings->commands.count; i++)
        json_array_append_new(steps, json_pack("{s:s, s:[o, s]}", "type", "RUN", "args",
                                               text_or_null(settings->commands.items[i]), "root"));
    json_object_update_new(recipe,
                           json_pack("{s:o, s:b, s:o, s:o}", "steps", steps, "force",
                                     settings->no_cache, "startCmd", text_or_null(settings->start),
                                     "readyCmd", text_or_null(settings->ready)));
    return remote_json(&order->remote, (struct remote_call){"POST", path}, recipe, NULL, err);
}

static void print_entries(const json_t *entries)
{
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        _auto_free_ char *line = output_printable(json_slice(json_field(entry, "message")));

        if (!slice_is(json_slice(json_field(entry, "level")), "error"))
            (void)fprintf(stderr, "%s\n", line);
    }
}

static int follow(struct order *order, struct error *err)
{
    _auto_free_ char *folder = xasprintf("%s/builds/", order->template_path);

    for (size_t offset = 0;;) {
        _auto_free_ char *query = xasprintf("/status?logsOffset=%zu", offset);
        _auto_free_ char *path = remote_path(folder, order->build_id, query);
        _auto_json_ json_t *reply = NULL;

        if (remote_json(&order->remote, (struct remote_call){"GET", path}, NULL, &reply, err) < 0)
            return err->code;
        const json_t *entries = json_field(reply, "logEntries");
        print_entries(entries);
        offset += json_array_size(entries);
        if (json_array_size(entries) > 0)
            continue;

        struct slice status = json_slice(json_field(reply, "status"));
        if (slice_is(status, "ready"))
            return 0;
        if (slice_is(status, "error")) {
            _auto_free_ char *reason =
                output_printable(json_slice(json_field(json_field(reply, "reason"), "message")));
            return fail(err, -ECANCELED, "%s", reason);
        }
        clock_sleep_ms(POLL_MS);
    }
}

int remote_build(const char *name, const struct remote_build_settings *settings, json_t *recipe,
                 const char *archive, struct error *err)
{
    _cleanup_(order_free) struct order order = {0};
    _cleanup_(close_file) FILE *file = NULL;

    if ((archive && open_archive(archive, &file, err) < 0) ||
        place(&order, name, settings, err) < 0 ||
        (file && send_archive(&order, file, recipe, err) < 0) ||
        start(&order, settings, recipe, err) < 0 || follow(&order, err) < 0)
        return err->code;

    _auto_free_ char *build_id = output_printable(slice_of(order.build_id));
    printf("Template %s is ready: build %s.\n", name, build_id);
    return 0;
}
