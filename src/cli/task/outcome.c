#include "cli/task/outcome.h"

#include <errno.h>

#include "cli/client/output.h"
#include "cli/job/order.h"
#include "task/task.h"

#define FILES_NAMED_MAX 20

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_field(object, key)) ?: "";
}

static json_int_t number_of(const json_t *object, const char *key)
{
    return json_integer_value(json_field(object, key));
}

int outcome_fetch(struct remote *remote, const char *id, json_t **ret_task, struct error *err)
{
    _auto_free_ char *path = remote_path(TASKS_PATH "/", id, "");

    return remote_json(remote, (struct remote_call){"GET", path}, NULL, ret_task, err);
}

static int receive(void *landing, struct slice piece, struct error *err)
{
    return landing_write(landing, piece, err);
}

static int download_file(struct remote *remote, const json_t *task, json_t *file,
                         struct landing *landing, struct error *err)
{
    _auto_free_ char *rest = xasprintf("/files/%" JSON_INTEGER_FORMAT, number_of(file, "number"));
    _auto_free_ char *path = remote_path(TASKS_PATH "/", text_of(task, "taskID"), rest);
    _auto_json_ json_t *event = json_copy(file);
    _auto_free_ char *key_header = NULL;

    json_object_set_new(event, "type", json_string("file"));
    if (order_key_header(&key_header, err) < 0 || landing_take(landing, event, err) < 0)
        return err->code;
    const struct remote_call call = {"GET", path, .headers = {key_header}, .receive = receive,
                                     .context = landing};
    if (number_of(file, "size") > 0 && remote_perform(remote, &call, err) < 0)
        return fail_context(err, "%.200s", text_of(file, "path"));
    return 0;
}

static int write_code(const json_t *task, struct landing *landing, struct error *err)
{
    struct slice code = json_slice(json_field(task, "code"));
    _auto_json_ json_t *event = json_pack("{s:s, s:s, s:I}", "type", "file", "path",
                                          OUTCOME_CODE_FILE, "size", (json_int_t)code.len);

    return code.len == 0 ? 0 : landing_take(landing, event, err) ?: landing_write(landing, code, err);
}

int outcome_download(struct remote *remote, const json_t *task, struct landing *landing,
                     struct error *err)
{
    const json_t *files = json_field(task, "files");
    size_t losses = 0;

    for (size_t i = 0; i <= json_array_size(files); i++) {
        int r = i == 0 ? write_code(task, landing, err)
                       : download_file(remote, task, json_array_get(files, i - 1), landing, err);
        if (r < 0) {
            _auto_free_ char *cause = output_printable(slice_of(err->message));
            fprintf(stderr, "areia: --out: %s\n", cause);
            losses++;
        }
    }
    return losses ? fail(err, -EIO, "%zu of the files did not reach --out", losses) : 0;
}

static void report_files(FILE *file, const json_t *task, const char *out_folder)
{
    const json_t *files = json_field(task, "files");
    _auto_free_ char *workspace =
        output_printable(slice_of(text_of(json_field(task, "settings"), "workspace")));
    size_t count = json_array_size(files);

    for (size_t i = 0; i < count && i < FILES_NAMED_MAX; i++) {
        _auto_free_ char *path =
            output_printable(slice_of(text_of(json_array_get(files, i), "path")));
        fprintf(file, "areia: made %s\n", path);
    }
    if (count > 0 && out_folder)
        fprintf(file, "areia: saved %zu file%s in %s\n", count, count == 1 ? "" : "s", out_folder);
    if (count > 0 && *workspace)
        fprintf(file, "areia: saved %zu file%s in workspace %s\n", count, count == 1 ? "" : "s",
                workspace);
}

/* The sandbox's time is free, and not counted, for a team that is unmetered. */
static void report_cost(FILE *file, const char *id, const json_t *usage)
{
    struct error ignored;
    int64_t cost = 0;

    amount_read(usage, "cost", &cost, &ignored);
    fprintf(file,
            "areia: task %s cost %s credits: %" JSON_INTEGER_FORMAT " tokens in, "
            "%" JSON_INTEGER_FORMAT " out",
            id, AMOUNT_TEXT(cost), number_of(usage, "inputTokens"),
            number_of(usage, "outputTokens"));
    if (number_of(usage, "sandboxMs") > 0)
        fprintf(file, ", %.2f s of sandbox", (double)number_of(usage, "sandboxMs") / 1000);
    fputc('\n', file);
}

void outcome_report(FILE *file, const json_t *task, const char *out_folder)
{
    _auto_free_ char *id = output_printable(slice_of(text_of(task, "taskID")));
    _auto_free_ char *sandbox = output_printable(slice_of(text_of(task, "sandboxID")));

    report_files(file, task, out_folder);
    if (json_array_size(json_field(task, "files")) > 0 && !out_folder)
        fprintf(file, "areia: to download: areia task get %s --out DIR\n", id);
    report_cost(file, id, json_field(task, "usage"));
    fprintf(file, "areia: what its sandbox did: areia receipt %s\n", sandbox);
}
