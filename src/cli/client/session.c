#include "cli/client/session.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/encoding.h"
#include "cli/client/output.h"
#include "contract/protocol.h"
#include "http/head.h"

#define FIELD(name) offsetof(struct create_settings, name)

const struct option_spec create_options[] = {
    {OPTION_TEXT, FIELD(template), "template", .placeholder = "NAME",
     .help = "The template to start from"},
    {OPTION_TEXT, FIELD(network), "network", .placeholder = "PRESET",
     .help = "What it may reach: none, packages (the registries alone; the default) or open"},
    {OPTION_TEXT, FIELD(isolation), "isolation", .placeholder = "LEVEL",
     .help = "namespace, or microvm for a Linux of its own"},
    {OPTION_LIST, FIELD(secrets), "secret", .placeholder = "[VAR=]NAME",
     .help = "Put a stored secret into the environment"},
    {OPTION_NUMBER, FIELD(cpu), "cpu", .placeholder = "COUNT", .help = "Its CPUs", .min = 1,
     .max = SANDBOX_MAX_CPU},
    {OPTION_NUMBER, FIELD(memory_mb), "memory-mb", .placeholder = "MIB", .help = "Its memory",
     .min = SANDBOX_MIN_MEMORY_MB, .max = SANDBOX_MAX_MEMORY_MB},
    {OPTION_NUMBER, FIELD(disk_mb), "disk-mb", .placeholder = "MIB", .help = "Its disk",
     .min = SANDBOX_MIN_DISK_MB, .max = SANDBOX_MAX_DISK_MB},
    {0},
};

static void set_number(json_t *metadata, const char *key, int64_t number)
{
    if (number > 0)
        json_object_set_new(metadata, key, json_sprintf("%" PRId64, number));
}

static void set_text(json_t *metadata, const char *key, const char *text)
{
    if (text)
        json_object_set_new(metadata, key, json_from_bytes(slice_of(text)));
}

json_t *session_metadata(const struct create_settings *settings)
{
    _auto_buffer_ struct buffer secrets = BUFFER(SIZE_MAX / 2);
    json_t *metadata = json_object();

    for (size_t i = 0; i < settings->secrets.count; i++)
        buffer_printf(&secrets, "%s%s", i ? "," : "", settings->secrets.items[i]);
    if (secrets.len > 0)
        json_object_set_new(metadata, "areia.secrets", json_from_bytes(buffer_slice(&secrets)));
    set_text(metadata, "areia.network", settings->network);
    set_text(metadata, "areia.isolation", settings->isolation);
    set_number(metadata, "areia.cpu", settings->cpu);
    set_number(metadata, "areia.memory_mb", settings->memory_mb);
    set_number(metadata, "areia.disk_mb", settings->disk_mb);
    return metadata;
}

int session_read_sandbox(struct remote *remote, const json_t *reply, struct remote_sandbox *sandbox,
                         struct error *err)
{
    struct slice id = json_slice(json_field(reply, "sandboxID"));
    struct slice token = json_slice(json_field(reply, "envdAccessToken"));

    if (!http_is_token(id) || !slice_copy(id, sandbox->id, sizeof sandbox->id) ||
        !http_is_field_value(token) || !slice_copy(token, sandbox->token, sizeof sandbox->token))
        return fail(err, -EBADMSG, "the server's reply does not describe a sandbox");
    sandbox->remote = remote;
    return 0;
}

static int post_sandbox(struct remote *remote, const json_t *body, struct remote_sandbox *sandbox,
                        struct error *err)
{
    _auto_json_ json_t *reply = NULL;

    int r = remote_json(remote, (struct remote_call){"POST", "/v2/sandboxes"}, body, &reply, err);
    return r < 0 ? r : session_read_sandbox(remote, reply, sandbox, err);
}

int session_create(struct remote *remote, const struct create_settings *settings,
                   const char *default_template, int64_t timeout_s, json_t *env,
                   struct remote_sandbox *sandbox, struct error *err)
{
    _auto_json_ json_t *metadata = session_metadata(settings);
    _auto_json_ json_t *body =
        json_pack("{s:o, s:I, s:O, s:O*}", "templateID",
                  json_from_bytes(slice_of(settings->template ?: default_template)), "timeout",
                  (json_int_t)timeout_s, "metadata", metadata, "envVars", env);

    if (!settings->network)
        json_object_set_new(metadata, "areia.network", json_string("packages"));
    int r = post_sandbox(remote, body, sandbox, err);
    if (r != -EPERM || settings->network)
        return r;

    /* The team's ceiling is below a default that nobody asked for. */
    json_object_set_new(metadata, "areia.network", json_string("none"));
    return post_sandbox(remote, body, sandbox, err);
}

int session_attach(struct remote *remote, const char *id, struct remote_sandbox *sandbox,
                   struct error *err)
{
    _auto_free_ char *path = remote_path("/sandboxes/", id, "");
    _auto_json_ json_t *reply = NULL;

    int r = remote_json(remote, (struct remote_call){"GET", path}, NULL, &reply, err);
    return r < 0 ? r : session_read_sandbox(remote, reply, sandbox, err);
}

int session_kill(struct remote *remote, const char *id, struct error *err)
{
    _auto_free_ char *path = remote_path("/sandboxes/", id, "");

    return remote_perform(remote, &(struct remote_call){"DELETE", path}, err);
}

char *session_user_header(const char *user)
{
    if (!user)
        return NULL;

    _auto_free_ char *credentials = xasprintf("%s:", user);
    _auto_buffer_ struct buffer encoded = BUFFER(BASE64_LENGTH(strlen(credentials)));
    base64_encode(&encoded, slice_of(credentials));
    return xasprintf("Authorization: Basic %s", buffer_text(&encoded));
}

int session_call(const struct remote_sandbox *sandbox, const char *path, const char *user,
                 json_t *body, json_t **ret_reply, struct error *err)
{
    _auto_free_ char *authorization = session_user_header(user);
    _auto_json_ json_t *owned = body;

    if (!owned)
        return fail(err, -EINVAL, "a path in a sandbox must be UTF-8");
    return remote_json(sandbox->remote,
                       (struct remote_call){"POST", path, sandbox, .headers = {authorization}},
                       owned, ret_reply, err);
}

int session_explain(const struct remote_sandbox *sandbox, struct error *err)
{
    struct error health;

    if (err->code == -ECONNRESET &&
        remote_perform(sandbox->remote, &(struct remote_call){"GET", "/health", sandbox},
                       &health) == -EREMOTEIO)
        return fail(err, -ESRCH, "%s", health.message);
    return err->code;
}

int session_parse_env(const struct option_list *items, json_t **ret_env, struct error *err)
{
    _auto_json_ json_t *env = json_object();

    for (size_t i = 0; i < items->count; i++) {
        const char *item = items->items[i];
        struct slice name = {item, strcspn(item, "=")};
        const char *value = item[name.len] ? item + name.len + 1 : getenv(item);

        if (!value)
            return fail(err, -EINVAL, "--env %s: that variable is not set here", item);
        if (name.len == 0 || json_object_setn_new(env, name.ptr, name.len, json_string(value)) < 0)
            return fail(err, -EINVAL, "--env takes NAME=VALUE, in UTF-8");
    }
    *ret_env = take_ptr(&env);
    return 0;
}

int session_conclude(const char *command, int result, bool json, struct error *err)
{
    if (result == -EPIPE)
        return 128 + SIGPIPE;

    int status = result >= 0        ? result
                 : result == -EINTR ? 128 + remote_caught_signal()
                 : result == -ETIME ? EXIT_TIMED_OUT
                                    : EXIT_OWN_FAILURE;
    if (result < 0 && result != -EINTR)
        fprintf(stderr, "areia %s: %s\n", command, err->message);
    if (json)
        output_json(json_pack("{s:s, s:i, s:o*}", "type", "exit", "code", status, "error",
                              result < 0 ? json_from_bytes(slice_of(err->message)) : NULL),
                    err);
    return status;
}
