/* `areia workspace` */
#include <errno.h>
#include <string.h>

#include "cli/client/copy.h"
#include "cli/client/output.h"
#include "cli/command.h"
#include "cli/workspace/volume.h"
#include "contract/protocol.h"

#define MANAGE_PATH "/areia/v1/workspaces/"

struct workspace_settings {
    const char *key_file;
    const char *checkpoint;
    int64_t size_mb, max_mb;
    bool checkpoints, all, json;
};

/* The server may take minutes to copy or check a large image. */
static int manage(const char *method, const char *path, const json_t *body, json_t **ret_reply,
                  struct error *err)
{
    _auto_remote_ struct remote remote = {0};

    return remote_open(&remote, err)
               ?: remote_json(&remote, (struct remote_call){method, path, .patient = true}, body,
                              ret_reply, err);
}

static char *checkpoint_path(const char *workspace, const char *checkpoint, const char *action)
{
    _auto_free_ char *start = remote_path(MANAGE_PATH, workspace, "/checkpoints/");

    return remote_path(start, checkpoint, action);
}

/* Prints a workspace or a checkpoint. */
static int report(const struct workspace_settings *settings, const char *verb, json_t *image,
                  struct error *err)
{
    json_object_del(image, "token");
    if (settings->json)
        return output_json(json_incref(image), err);

    _auto_free_ char *name = output_printable(json_slice(json_field(image, "name")));
    printf("%s %s (%lld MB%s)\n", verb, name, json_integer_value(json_field(image, "sizeMB")),
           json_is_true(json_field(image, "customerKey")) ? ", opens only with your key" : "");
    return 0;
}

static int report_totals(const struct workspace_settings *settings, const struct volume *volume,
                         struct error *err)
{
    const struct tree_totals *totals = &volume->totals;

    if (!settings->json)
        return 0;
    return output_json(json_pack("{sI sI sI}", "files", (json_int_t)totals->files, "bytes",
                                 (json_int_t)totals->bytes, "skipped", (json_int_t)totals->skipped),
                       err);
}

static int run_create(const void *options, char **args, struct error *err)
{
    const struct workspace_settings *settings = options;
    _auto_json_ json_t *body = json_pack("{so}", "name", json_from_bytes(slice_of(args[0])));
    _auto_volume_ struct volume volume = {0};
    _auto_json_ json_t *reply = NULL;

    if (settings->size_mb)
        json_object_set_new(body, "sizeMB", json_integer(settings->size_mb));
    if (volume_connect(&volume, settings->key_file, err) < 0)
        return err->code;

    const struct remote_call call = {"POST", "/volumes", .headers = {volume.key_header}};
    return remote_json(&volume.remote, call, body, &reply, err)
               ?: report(settings, "Created", reply, err);
}

static int run_grow(const void *options, char **args, struct error *err)
{
    const struct workspace_settings *settings = options;
    _auto_json_ json_t *body = json_pack("{sI}", "sizeMB", (json_int_t)settings->size_mb);
    _auto_free_ char *path = remote_path(MANAGE_PATH, args[0], "");
    _auto_json_ json_t *reply = NULL;

    if (!settings->size_mb)
        return fail(err, -EINVAL, "give the new size with --size-mb");
    return manage("PATCH", path, body, &reply, err) ?: report(settings, "Grew", reply, err);
}

static int print_list(const struct workspace_settings *settings, const struct column *columns,
                      json_t *rows, struct error *err)
{
    if (settings->json)
        return output_json(json_incref(rows), err);
    output_table(columns, rows);
    return 0;
}

static int list_workspaces(const struct workspace_settings *settings, struct error *err)
{
    static const struct column columns[] = {{"NAME", "name"},          {"MB", "sizeMB"},
                                            {"KEY HELD BY", "holder"}, {"CREATED", "createdAt"},
                                            {"ID", "volumeID"},        {0}};
    _auto_json_ json_t *rows = NULL;

    if (manage("GET", "/volumes", NULL, &rows, err) < 0)
        return err->code;
    for (size_t i = 0; !settings->json && i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        bool own = json_is_true(json_field(row, "customerKey"));
        json_object_set_new(row, "holder", json_string(own ? "you" : "server"));
    }
    return print_list(settings, columns, rows, err);
}

static int list_checkpoints(const struct workspace_settings *settings, const char *name,
                            struct error *err)
{
    static const struct column columns[] = {
        {"NAME", "name"}, {"MB", "sizeMB"}, {"CREATED", "createdAt"}, {0}};
    _auto_free_ char *path = remote_path(MANAGE_PATH, name, "/checkpoints");
    _auto_json_ json_t *rows = NULL;

    return manage("GET", path, NULL, &rows, err) ?: print_list(settings, columns, rows, err);
}

static int list_files(const struct workspace_settings *settings, const char *name, const char *path,
                      struct error *err)
{
    static const struct column columns[] = {
        {"TYPE", "type"}, {"BYTES", "size"}, {"CHANGED", "mtime"}, {"NAME", "name"}, {0}};
    _auto_json_ json_t *entry = NULL, *rows = NULL;
    _auto_volume_ struct volume volume = {0};

    if (volume_open(&volume, name, settings->key_file, err) < 0 ||
        volume_perform(&volume, (struct volume_call){"GET", "path", path}, &entry, err) < 0)
        return err->code;
    if (!slice_is(json_slice(json_field(entry, "type")), "directory"))
        rows = json_pack("[O]", entry);
    else if (volume_perform(&volume, (struct volume_call){"GET", "dir", path}, &rows, err) < 0)
        return err->code;
    return print_list(settings, columns, rows, err);
}

static int run_list(const void *options, char **args, struct error *err)
{
    const struct workspace_settings *settings = options;

    if (settings->checkpoints && (!args[0] || args[1]))
        return fail(err, -EINVAL, "--checkpoints takes a workspace's name, and no path");
    if (settings->checkpoints)
        return list_checkpoints(settings, args[0], err);
    return args[0] ? list_files(settings, args[0], args[1] ?: "/", err)
                   : list_workspaces(settings, err);
}

static int run_put(const void *options, char **args, struct error *err)
{
    const struct workspace_settings *settings = options;
    _auto_volume_ struct volume volume = {0};

    if (volume_open(&volume, args[0], settings->key_file, err) < 0 ||
        volume_put(&volume, args[1], args[2] ?: "/", err) < 0)
        return err->code;
    return report_totals(settings, &volume, err);
}

static int run_get(const void *options, char **args, struct error *err)
{
    const struct workspace_settings *settings = options;
    _auto_volume_ struct volume volume = {.bytes_max = settings->max_mb * (int64_t)MIB};
    const char *target = args[2] ?: ".";

    if (settings->json && strcmp(target, "-") == 0)
        return fail(err, -EINVAL, "the file and --json cannot both go to the output");
    if (volume_open(&volume, args[0], settings->key_file, err) < 0 ||
        volume_get(&volume, args[1], target, err) < 0)
        return err->code;
    return report_totals(settings, &volume, err);
}

static int run_remove(const void *options, char **args, struct error *err)
{
    const struct workspace_settings *settings = options;
    _auto_volume_ struct volume volume = {0};

    /* A path in a variable that is unset must not delete the whole workspace. */
    if ((args[1] != NULL) + (settings->checkpoint != NULL) + settings->all != 1)
        return fail(err, -EINVAL,
                    "give one of a path, --checkpoint, or --all for the workspace itself");
    if (args[1])
        return volume_open(&volume, args[0], settings->key_file, err)
                   ?: volume_perform(&volume, (struct volume_call){"DELETE", "path", args[1]}, NULL,
                                     err);

    _auto_free_ char *path = settings->checkpoint
                                 ? checkpoint_path(args[0], settings->checkpoint, "")
                                 : remote_path("/volumes/", args[0], "");
    return manage("DELETE", path, NULL, NULL, err);
}

static int run_checkpoint(const void *options, char **args, struct error *err)
{
    _auto_free_ char *path = remote_path(MANAGE_PATH, args[0], "/checkpoints");
    _auto_json_ json_t *body = json_object(), *reply = NULL;

    if (args[1])
        json_object_set_new(body, "name", json_from_bytes(slice_of(args[1])));
    return manage("POST", path, body, &reply, err) ?: report(options, "Took", reply, err);
}

static int run_restore(const void *options, char **args, struct error *err)
{
    _auto_free_ char *path = checkpoint_path(args[0], args[1], "/restore");
    _auto_json_ json_t *body = json_object(), *reply = NULL;

    return manage("POST", path, body, &reply, err) ?: report(options, "Restored", reply, err);
}

#define FIELD(name) offsetof(struct workspace_settings, name)
#define JSON_OPTION {OPTION_FLAG, FIELD(json), "json", .help = "Print JSON"}
#define KEY_OPTION                                                    \
    {OPTION_PATH, FIELD(key_file), "key-file", .placeholder = "FILE", \
     .help = "A key that only you hold; or set " WORKSPACE_KEY_VARIABLE}
#define SIZE_OPTION                                                                            \
    {OPTION_NUMBER,           FIELD(size_mb),          "size-mb",         .placeholder = "MB", \
     .min = WORKSPACE_MIN_MB, .max = WORKSPACE_MAX_MB, .help = "Its size"}

static const struct option_spec json_options[] = {JSON_OPTION, {0}};
static const struct option_spec create_workspace_options[] = {
    SIZE_OPTION, KEY_OPTION, JSON_OPTION, {0}};
static const struct option_spec grow_options[] = {SIZE_OPTION, JSON_OPTION, {0}};
static const struct option_spec put_options[] = {KEY_OPTION, JSON_OPTION, {0}};

static const struct option_spec list_options[] = {
    {OPTION_FLAG, FIELD(checkpoints), "checkpoints", .help = "List its checkpoints instead"},
    KEY_OPTION,
    JSON_OPTION,
    {0},
};

static const struct option_spec get_options[] = {
    {OPTION_NUMBER, FIELD(max_mb), "max-mb", .placeholder = "MB", .fallback = COPY_DEFAULT_MAX_MB,
     .min = 1, .max = INT32_MAX, .help = "The most to write here"},
    KEY_OPTION,
    JSON_OPTION,
    {0},
};

static const struct option_spec remove_options[] = {
    {OPTION_TEXT, FIELD(checkpoint), "checkpoint", .placeholder = "NAME",
     .help = "Delete this checkpoint"},
    {OPTION_FLAG, FIELD(all), "all",
     .help = "Delete the workspace, with its checkpoints and its key"},
    KEY_OPTION,
    {0},
};

#define TAKES(least, most, table, function)                                \
    .min_arguments = (least), .max_arguments = (most), .options = (table), \
    .settings_size = sizeof(struct workspace_settings), .run = (function)

const struct command workspace_commands[] = {
    {"workspace create", "NAME", "Make a persistent, encrypted folder",
     "With a key of yours, such as `openssl rand -hex 32` prints, the server cannot open it at\n"
     "rest, and nobody can if you lose the key.",
     TAKES(1, 1, create_workspace_options, run_create)},
    {"workspace ls", "[NAME [PATH]]", "List the workspaces, or one's files or checkpoints",
     TAKES(0, 2, list_options, run_list)},
    {"workspace put", "NAME SOURCE [PATH]", "Copy a file or a folder into a workspace",
     "It works as `cp -r` does, and PATH is / by default. A SOURCE of - is the input. Links in a\n"
     "folder are left out, and so are files that look like credentials.",
     TAKES(2, 3, put_options, run_put)},
    {"workspace get", "NAME PATH [TARGET]", "Copy a file or a folder out of a workspace",
     "It works as `cp -r` does, and TARGET is . by default. A TARGET of - is the output. Links\n"
     "and special files are left out.",
     TAKES(2, 3, get_options, run_get)},
    {"workspace rm", "NAME [PATH]", "Delete a file, a folder, a checkpoint or a workspace",
     TAKES(1, 2, remove_options, run_remove)},
    {"workspace grow", "NAME", "Make a workspace larger", TAKES(1, 1, grow_options, run_grow)},
    {"workspace checkpoint", "NAME [CHECKPOINT]", "Keep a copy of a workspace as it is now",
     TAKES(1, 2, json_options, run_checkpoint)},
    {"workspace restore", "NAME CHECKPOINT", "Put a workspace back as it was at a checkpoint",
     "All that was written since is lost. No sandbox may have the workspace mounted.",
     TAKES(2, 2, json_options, run_restore)},
    {0},
};
