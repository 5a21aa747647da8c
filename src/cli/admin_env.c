#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "cli/admin.h"
#include "http/url.h"
#include "sandbox/seed.h"
#include "store/setting.h"

#define DEFAULT_ADDRESS "127.0.0.1:7480"
#define NAME_SIZE 320
#define GENERATIONS_MAX 10000

/* The first of the team's derived keys that has not been revoked. */
static int working_key(struct store *store, const struct seed *seed, const struct team *team,
                       char key[static API_KEY_SIZE], struct error *err)
{
    for (int generation = 0; generation < GENERATIONS_MAX; generation++) {
        _auto_free_ char *subject = xasprintf("%s %d", team->id, generation);
        char digits[SEED_TEXT_SIZE];
        struct team owner;

        seed_derive_text(seed, "env key", slice_of(subject), digits);
        (void)snprintf(key, API_KEY_SIZE, API_KEY_PREFIX "%s", digits);

        int r = api_key_add(store, team, key, "env", err);
        if (r != -EEXIST)
            return r;
        r = team_authenticate(store, slice_of(key), &owner, err);
        if (r != -EACCES)
            return r;
    }
    return fail(err, -ENOSPC, "all derived keys are revoked; use `areia key create`");
}

/* With TLS, clients must use a name that the certificate covers. */
static int describe_server(struct store *store, const char *address, json_t *variables,
                           struct error *err)
{
    char scheme[16] = "http", domain[NAME_SIZE];
    struct slice host;
    uint16_t port = 0;

    if (!url_split_host(slice_of(address), &host, &port))
        return fail(err, -EINVAL, "the server's last address, '%s', is not HOST:PORT", address);
    (void)snprintf(domain, sizeof domain, "localhost:%u", port);
    if (setting_read(store, SETTING_SCHEME, scheme, sizeof scheme, err) < 0 ||
        setting_read(store, SETTING_DOMAIN, domain, sizeof domain, err) < 0)
        return err->code;

    _auto_json_ json_t *url = NULL;
    if (strcmp(scheme, "https") == 0)
        url = json_sprintf("https://api.%s", domain);
    else if (slice_is(host, "0.0.0.0") || slice_is(host, "::") || host.len == 0)
        url = json_sprintf("http://%s:%u", slice_is(host, "::") ? "[::1]" : "127.0.0.1", port);
    else
        url = json_sprintf("http://%s", address);

    json_object_set(variables, "E2B_API_URL", url);
    json_object_set(variables, "E2B_SANDBOX_URL", url);
    json_object_set(variables, "E2B_VOLUME_API_URL", url);
    json_object_set_new(variables, "E2B_DOMAIN", json_string(domain));
    return 0;
}

/* A root shell evaluates this, and the gateway wrote some of it. Plain words stay bare, so that
 * tools which do not know quotes can read them too. */
static void print_export(const char *name, const char *value)
{
    bool plain = value[strspn(value, RANDOM_ALPHANUMERIC "-_.:/")] == '\0';

    printf("export %s=%s", name, plain ? "" : "'");
    for (; *value; value++)
        printf(*value == '\'' ? "'\\%c'" : "%c", *value);
    puts(plain ? "" : "'");
}

int admin_env(const void *settings, char **args, struct error *err)
{
    const struct admin_settings *admin = settings;
    _auto_json_ json_t *variables = json_object();
    _auto_wipe_seed_ struct seed seed = {0};
    _auto_store_ struct store *store = NULL;
    char address[NAME_SIZE], key[API_KEY_SIZE];
    struct instance instance;
    struct team team;

    (void)args;
    if (instance_open(&admin->instance, true, &instance, err) < 0 ||
        seed_load(instance.data, &seed, err) < 0)
        return err->code;

    int r = instance_read_address(&instance, address, sizeof address, err);
    if (r < 0 && r != -ENOENT)
        return r;
    if (admin_open_store(&instance, &store, err) < 0 ||
        describe_server(store, r < 0 ? DEFAULT_ADDRESS : address, variables, err) < 0 ||
        team_find(store, admin->team, &team, err) < 0 ||
        working_key(store, &seed, &team, key, err) < 0)
        return err->code;
    json_object_set_new(variables, "E2B_API_KEY", json_string(key));

    if (admin->json) {
        admin_print_json(variables);
        return 0;
    }
    for (void *it = json_object_iter(variables); it; it = json_object_iter_next(variables, it))
        print_export(json_object_iter_key(it), json_string_value(json_object_iter_value(it)));
    return 0;
}
