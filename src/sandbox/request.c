#include "sandbox/request.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "formats/mcp_message.h"
#include "formats/mcp_recipe.h"
#include "sandbox/grant.h"
#include "sandbox/ingress.h"
#include "sandbox/isolation.h"
#include "sandbox/network.h"
#include "workspace/mounts.h"

#define SECRETS_KEY "areia.secrets"

static const char *const areia_keys[] = {
    "areia.cpu", "areia.memory_mb",      "areia.disk_mb",    NETWORK_METADATA_KEY,
    SECRETS_KEY, READ_ONLY_METADATA_KEY, GRANT_METADATA_KEY, ISOLATION_METADATA_KEY,
};

void sandbox_request_free(struct sandbox_request *request)
{
    json_decref(take_ptr(&request->metadata));
    json_decref(take_ptr(&request->env_vars));
    json_decref(take_ptr(&request->ingress));
}

int sandbox_read_timeout(const json_t *body, const char *key, const struct team *team,
                         int64_t *timeout_s, struct error *err)
{
    int r = json_read_int(body, key, 0, INT32_MAX, timeout_s, err);

    if (r < 0 || *timeout_s <= team->limits.timeout_s)
        return r;
    if (r > 0)
        return fail(err, -EINVAL, "'%s' is above the team's limit of %" PRId64 " seconds", key,
                    team->limits.timeout_s);
    *timeout_s = team->limits.timeout_s;
    return 0;
}

/* Leaves the name empty for a reference that only the catalogue can resolve. */
static void take_plain_name(const char *reference, char name[static TEMPLATE_NAME_SIZE])
{
    struct slice plain = {reference, strspn(reference, RANDOM_ALPHANUMERIC "-_")};
    const char *tag = reference + plain.len;

    if (!*tag || strcmp(tag, ":" TEMPLATE_DEFAULT_TAG) == 0)
        slice_copy(plain, name, TEMPLATE_NAME_SIZE);
}

static int refuse(const char *option, const char *feature, struct error *err)
{
    return fail(err, -EINVAL, "'%s' is not supported: this server has no %s", option, feature);
}

/* SDKs send these with values that ask for nothing, which are fine. */
static int refuse_unsupported(const json_t *body, struct error *err)
{
    json_t *iam = NULL, *tokens = NULL;

    if (json_read_object(body, "iam", &iam, err) < 0 ||
        json_read_object(iam, "tokens", &tokens, err) < 0)
        return err->code;

    if (json_object_size(tokens) > 0)
        return refuse("iam", "workload identities", err);
    return 0;
}

static int prepare_mcp(json_t *option, json_t *env_vars, struct error *err)
{
    struct mcp_recipe recipes[MCP_SERVERS_MAX];

    if (mcp_recipes_read(option, recipes, err) < 0)
        return err->code;
    if (option)
        json_object_set_new(env_vars, MCP_URL_VARIABLE,
                            json_sprintf("http://127.0.0.1:%d" MCP_PATH, MCP_GATEWAY_PORT));
    return 0;
}

static size_t map_size(json_t *map)
{
    size_t size = 0;

    for (void *it = json_object_iter(map); it; it = json_object_iter_next(map, it))
        size += json_object_iter_key_len(it) + json_string_length(json_object_iter_value(it)) + 2;
    return size;
}

int sandbox_check_injected(const struct sandbox_request *request, struct error *err)
{
    if (map_size(request->env_vars) > ENV_VARS_MAX)
        return fail(err, -EINVAL,
                    "'envVars' and '" SECRETS_KEY "' together are larger than %zu KiB",
                    ENV_VARS_MAX / KIB);
    return 0;
}

/* A copy of an optional object of strings, whose names and values take at most `max` bytes. */
static int read_map(const json_t *body, const char *key, size_t max, json_t **ret_map,
                    struct error *err)
{
    json_t *map = NULL;

    int r = json_read_text_map(body, key, &map, err);
    if (r < 0)
        return r;
    if (map_size(map) > max)
        return fail(err, -EINVAL, "'%s' is larger than %zu KiB", key, max / KIB);
    *ret_map = map ? json_copy(map) : json_object();
    return 0;
}

static int check_env_vars(json_t *env_vars, struct error *err)
{
    for (void *it = json_object_iter(env_vars); it; it = json_object_iter_next(env_vars, it)) {
        const char *name = json_object_iter_key(it);

        /* What follows a stray "=" may be a secret, so the name is not quoted. */
        if (!*name || strchr(name, '='))
            return fail(err, -EINVAL, "a name in 'envVars' is empty or holds '='");
        if (strlen(name) + 1 + json_string_length(json_object_iter_value(it)) > ENV_VAR_MAX)
            return fail(err, -EINVAL, "'envVars.%.100s' is larger than Linux allows (128 KiB)",
                        name);
    }
    return 0;
}

static int check_areia_keys(json_t *metadata, struct error *err)
{
    for (void *it = json_object_iter(metadata); it; it = json_object_iter_next(metadata, it)) {
        struct slice key = slice_of(json_object_iter_key(it));
        bool known = !slice_starts_with(key, "areia.");

        for (size_t i = 0; i < ARRAY_SIZE(areia_keys); i++)
            known = known || slice_is(key, areia_keys[i]);
        if (known)
            continue;

        _auto_buffer_ struct buffer choices = BUFFER(KIB);
        for (size_t i = 0; i < ARRAY_SIZE(areia_keys); i++)
            buffer_printf(&choices, "%s%s", i ? ", " : "", areia_keys[i]);
        return fail(err, -EINVAL, "unknown metadata key '%.100s'; Areia's are %s", key.ptr,
                    buffer_text(&choices));
    }
    return 0;
}

/* One figure of a size, which newer SDKs have a field for and all can put in the metadata. */
struct dimension {
    const char *metadata_key, *field;
    int64_t min, fallback, max, team_limit;
    uint32_t *target;
};

static int read_dimension(const struct sandbox_request *request, const struct dimension *d,
                          struct error *err)
{
    int64_t in_metadata = 0, in_field = 0;

    if (json_read_int(request->metadata, d->metadata_key, d->min, d->max, &in_metadata, err) < 0 ||
        (d->field && json_read_int(request->body, d->field, d->min, d->max, &in_field, err) < 0))
        return err->code;
    if (in_metadata && in_field && in_metadata != in_field)
        return fail(err, -EINVAL, "'%s' and '%s' disagree", d->field, d->metadata_key);

    int64_t value = in_field ? in_field : in_metadata;
    if (value > d->team_limit)
        return fail(err, -EINVAL, "'%s' is above the team's limit of %" PRId64,
                    in_field ? d->field : d->metadata_key, d->team_limit);
    if (!value)
        value = d->fallback < d->team_limit ? d->fallback : d->team_limit;
    *d->target = (uint32_t)value;
    return 0;
}

static int read_size(struct sandbox_request *request, struct error *err)
{
    const struct team_limits *limits = &request->team->limits;
    struct sandbox_size *size = &request->spec.size;
    const struct dimension dimensions[] = {
        {"areia.cpu", "cpuCount", 1, SANDBOX_DEFAULT_CPU, SANDBOX_MAX_CPU, limits->cpu, &size->cpu},
        {"areia.memory_mb", "memoryMB", SANDBOX_MIN_MEMORY_MB, SANDBOX_DEFAULT_MEMORY_MB,
         SANDBOX_MAX_MEMORY_MB, limits->memory_mb, &size->memory_mb},
        {"areia.disk_mb", NULL, SANDBOX_MIN_DISK_MB, SANDBOX_DEFAULT_DISK_MB, SANDBOX_MAX_DISK_MB,
         limits->disk_mb, &size->disk_mb},
    };

    for (size_t i = 0; i < ARRAY_SIZE(dimensions); i++)
        if (read_dimension(request, &dimensions[i], err) < 0)
            return err->code;
    return 0;
}

static int check_idempotency_key(struct slice key, struct error *err)
{
    bool valid = key.len < IDEMPOTENCY_KEY_SIZE;

    for (size_t i = 0; i < key.len; i++)
        valid = valid && key.ptr[i] >= ' ' && key.ptr[i] <= '~';
    return valid ? 0
                 : fail(err, -EINVAL, "an Idempotency-Key is at most %d characters of ASCII",
                        IDEMPOTENCY_KEY_SIZE - 1);
}

int sandbox_request_parse(struct sandbox_request *request, struct error *err)
{
    const json_t *body = request->body;
    const char *template = "";
    json_t *network = NULL;

    if (json_require(body, "templateID", err) < 0 ||
        json_read_text(body, "templateID", &template, err) < 0 ||
        check_idempotency_key(request->idempotency_key, err) < 0 ||
        refuse_unsupported(body, err) < 0 || pause_policy_parse(body, &request->policy, err) < 0 ||
        sandbox_read_timeout(body, "timeout", request->team, &request->timeout_s, err) < 0 ||
        read_map(body, "metadata", METADATA_MAX, &request->metadata, err) < 0 ||
        check_areia_keys(request->metadata, err) < 0 ||
        json_read_text(request->metadata, SECRETS_KEY, &request->secret_names, err) < 0 ||
        read_size(request, err) < 0 ||
        read_map(body, "envVars", ENV_VARS_MAX, &request->env_vars, err) < 0 ||
        check_env_vars(request->env_vars, err) < 0 ||
        grant_prepare(request->metadata, request->env_vars, err) < 0 ||
        prepare_mcp(json_field(body, "mcp"), request->env_vars, err) < 0 ||
        json_read_object(body, "network", &network, err) < 0 ||
        ingress_parse(network, &request->ingress, err) < 0)
        return err->code;

    if (request->timeout_s == 0)
        return fail(err, -EINVAL, "'timeout' must be at least 1 second");
    request->policy.timeout_s = request->timeout_s;
    take_plain_name(template, request->spec.template_name);
    return 0;
}
