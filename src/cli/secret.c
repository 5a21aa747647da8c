/* `areia secret`: a team's secrets, through the public API. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/utf8.h"
#include "cli/client/output.h"
#include "cli/client/remote.h"
#include "cli/command.h"
#include "cli/dotenv.h"
#include "cli/prompt.h"
#include "vault/binding.h"
#include "vault/secret.h"

struct secret_settings {
    struct option_list hosts;
    bool unbind, json;
};

static const struct column secret_columns[] = {
    {"NAME", "name"},
    {"VERSION", "currentVersion"},
    {"UPDATED", "updatedAt"},
    {"HOSTS", "hosts"},
    {0},
};

static int print_secrets(json_t *secrets, bool json, struct error *err)
{
    if (json)
        return output_json(json_incref(secrets), err);

    for (size_t i = 0; i < json_array_size(secrets); i++) {
        json_t *secret = json_array_get(secrets, i);
        json_object_set(secret, "hosts",
                        json_field(json_field(secret, "metadata"), BINDING_METADATA_KEY));
    }
    output_table(secret_columns, secrets);
    return 0;
}

/* The metadata that the options change; empty if they leave the binding as it is. */
static int read_binding(const struct secret_settings *settings, json_t **ret_changes,
                        struct error *err)
{
    _auto_buffer_ struct buffer list = BUFFER(SIZE_MAX / 2);
    _auto_json_ json_t *changes = json_object();
    _auto_json_ json_t *hosts = NULL;

    for (size_t i = 0; i < settings->hosts.count; i++) {
        if (!*settings->hosts.items[i])
            return fail(err, -EINVAL, "--host got an empty name");
        buffer_printf(&list, "%s%s", i ? "," : "", settings->hosts.items[i]);
    }
    if (list.len > 0 && settings->unbind)
        return fail(err, -EINVAL, "give --host or --unbind, not both");
    if (list.len > 0 || settings->unbind)
        json_object_set_new(changes, BINDING_METADATA_KEY, json_from_bytes(buffer_slice(&list)));

    int r = binding_parse(changes, &hosts, err);
    if (r == 0)
        *ret_changes = take_ptr(&changes);
    return r;
}

/* Creates or updates a secret, and appends its description to `stored`. */
static int store_secret(struct remote *remote, const char *name, json_t *value, json_t *changes,
                        json_t *stored, struct error *err)
{
    _auto_free_ char *path = remote_path("/secrets/", name, "");
    _auto_json_ json_t *old = NULL;
    json_t *reply = NULL;

    int r = remote_json(remote, (struct remote_call){"GET", path}, NULL, &old, err);
    if (r < 0 && r != -ENOENT)
        return r;

    _auto_json_ json_t *metadata = json_object();
    json_object_update(metadata, json_field(old, "metadata"));
    json_object_update(metadata, changes);
    _auto_json_ json_t *body = json_pack("{s:s*, s:O, s:O}", "name", old ? NULL : name, "value",
                                         value, "metadata", metadata);
    r = remote_json(remote, (struct remote_call){"POST", old ? path : "/secrets"}, body, &reply,
                    err);
    return r < 0 ? r : json_array_append_new(stored, reply);
}

static int check_all(json_t *values, bool bound, struct error *err)
{
    const char *name;
    json_t *value;

    json_object_foreach (values, name, value)
        if (secret_check_name(name, err) < 0 ||
            secret_check_value(json_slice(value), bound, err) < 0)
            return fail_context(err, "%s", name);
    return 0;
}

/* All is checked first, so that a mistake late in a file does not leave half of it stored. */
static int store_all(const struct secret_settings *settings, json_t *values, struct error *err)
{
    _auto_remote_ struct remote remote = {0};
    _auto_json_ json_t *changes = NULL;
    _auto_json_ json_t *stored = json_array();
    const char *name;
    json_t *value;

    if (read_binding(settings, &changes, err) < 0 ||
        check_all(values, settings->hosts.count > 0, err) < 0 || remote_open(&remote, err) < 0)
        return err->code;

    json_object_foreach (values, name, value)
        if (store_secret(&remote, name, value, changes, stored, err) < 0)
            return json_array_size(stored) == 0
                       ? fail_context(err, "%s", name)
                       : fail_context(err, "%s (those above it are stored)", name);
    return print_secrets(stored, settings->json, err);
}

static int read_value(const char *name, json_t **ret_value, struct error *err)
{
    _auto_wipe_buffer_ struct buffer bytes = BUFFER(SECRET_VALUE_MAX + sizeof "\r\n");

    int r = prompt_read_unseen("Value of", name, &bytes);
    if (r == -EFBIG)
        return fail(err, r, "a secret's value has at most %zu bytes", SECRET_VALUE_MAX);
    if (r < 0)
        return fail_code(err, r, "read the value");

    /* The end of a lone line is an accident of `echo`; that of a PEM file belongs to it. */
    struct slice value = buffer_slice(&bytes), rest = value, line;
    if (slice_take_until(&rest, '\n', &line) && rest.len == 0)
        value.len = line.len - slice_ends_with(line, "\r");
    if (value.len == 0)
        return fail(err, -EINVAL, "no value came on standard input");
    if (!utf8_is_valid(value) || memchr(value.ptr, '\0', value.len))
        return fail(err, -EINVAL, "the value must be UTF-8 text; encode other bytes with base64");
    *ret_value = json_from_bytes(value);
    return 0;
}

static int run_set(const void *settings, char **args, struct error *err)
{
    json_t *value = NULL;

    if (args[1] || strchr(args[0], '='))
        return fail(err, -EINVAL,
                    "other users can see arguments, so the value comes from standard input or a "
                    "prompt: areia secret set NAME < file");
    if (secret_check_name(args[0], err) < 0 || read_value(args[0], &value, err) < 0)
        return err->code;

    _auto_json_ json_t *values = json_pack("{s:o}", args[0], value);
    return store_all(settings, values, err);
}

static int run_import(const void *options, char **args, struct error *err)
{
    _auto_wipe_buffer_ struct buffer bytes = BUFFER(DOTENV_SIZE_MAX);
    _auto_json_ json_t *values = NULL;

    int r = strcmp(args[0], "-") == 0 ? fd_read_all(STDIN_FILENO, &bytes, NO_DEADLINE) : 0;
    if (r < 0)
        return fail_code(err, r, "read standard input");
    if (strcmp(args[0], "-") != 0 && file_read(AT_FDCWD, args[0], &bytes, err) < 0)
        return err->code;
    if (dotenv_parse(buffer_slice(&bytes), &values, err) < 0)
        return fail_context(err, "%s", args[0]);
    if (json_object_size(values) == 0)
        return fail(err, -EINVAL, "%s: there is no NAME=VALUE in it", args[0]);
    return store_all(options, values, err);
}

static int run_list(const void *options, char **args, struct error *err)
{
    const struct secret_settings *settings = options;
    _auto_remote_ struct remote remote = {0};
    _auto_json_ json_t *secrets = NULL;

    (void)args;
    if (remote_open(&remote, err) < 0 ||
        remote_list(&remote, "/secrets?limit=100", &secrets, err) < 0)
        return err->code;
    return print_secrets(secrets, settings->json, err);
}

static int run_remove(const void *options, char **args, struct error *err)
{
    _auto_remote_ struct remote remote = {0};

    (void)options;
    int r = remote_open(&remote, err);
    for (; r == 0 && *args; args++) {
        _auto_free_ char *path = remote_path("/secrets/", *args, "");
        r = remote_perform(&remote, &(struct remote_call){"DELETE", path}, err);
    }
    return r;
}

static const struct option_spec list_options[] = {
    {OPTION_FLAG, offsetof(struct secret_settings, json), "json", .help = "Print a JSON array"},
    {0},
};

static const struct option_spec store_options[] = {
    {OPTION_LIST, offsetof(struct secret_settings, hosts), "host", .placeholder = "HOST",
     .help = "Bind it to this host or *.domain: sandboxes get a placeholder, which becomes the "
             "value only in HTTPS headers that go there"},
    {OPTION_FLAG, offsetof(struct secret_settings, unbind), "unbind",
     .help = "Lift an earlier --host, which otherwise stays"},
    {OPTION_GROUP, .group = list_options},
    {0},
};

const struct command secret_commands[] = {
    {
        .name = "secret set",
        .arguments = "NAME",
        .summary = "Store a secret, or replace its value",
        .details = "The value comes from a prompt or from standard input. It can never be read "
                   "back; 'areia run --secret NAME' gives it to a sandbox.\n"
                   "\n"
                   "  areia secret set OPENAI_API_KEY --host api.openai.com",
        .min_arguments = 1,
        .max_arguments = 2,
        .options = store_options,
        .settings_size = sizeof(struct secret_settings),
        .run = run_set,
    },
    {
        .name = "secret import",
        .arguments = "FILE.env|-",
        .summary = "Store every variable of a .env file as a secret",
        .min_arguments = 1,
        .max_arguments = 1,
        .options = store_options,
        .settings_size = sizeof(struct secret_settings),
        .run = run_import,
    },
    {
        .name = "secret ls",
        .summary = "List the team's secrets, without their values",
        .options = list_options,
        .settings_size = sizeof(struct secret_settings),
        .run = run_list,
    },
    {
        .name = "secret rm",
        .arguments = "NAME...",
        .summary = "Delete secrets",
        .min_arguments = 1,
        .max_arguments = SIZE_MAX,
        .run = run_remove,
    },
    {0},
};
