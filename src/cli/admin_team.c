#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli/admin.h"
#include "contract/isolation.h"
#include "supervisor_client/client.h"

static void override(int64_t *limit, int64_t given)
{
    if (given)
        *limit = given;
}

static int apply_options(const struct admin_settings *admin, struct team_limits *limits,
                         struct error *err)
{
    struct slice network = slice_of(admin->network ? admin->network : limits->network);

    if (!slice_is(network, "open") && !slice_is(network, "packages") && !slice_is(network, "none"))
        return fail(err, -EINVAL, "--network must be open, packages or none");
    if (admin->network)
        slice_copy(network, limits->network, sizeof limits->network);
    if (admin->isolation &&
        isolation_parse(admin->isolation, "--isolation", &limits->isolation, err) < 0)
        return err->code;

    override(&limits->sandboxes, admin->limits.sandboxes);
    override(&limits->cpu, admin->limits.cpu);
    override(&limits->memory_mb, admin->limits.memory_mb);
    override(&limits->disk_mb, admin->limits.disk_mb);
    override(&limits->timeout_s, admin->limits.timeout_s);
    return 0;
}

/* A server that is not running sees the floor when it starts. */
static void announce_floor(const struct instance *instance, const struct team_limits *limits)
{
    if (limits->isolation == ISOLATION_MICROVM)
        (void)supervisor_expect_vms(instance, &(struct error){0});
}

int admin_team_create(const void *settings, char **args, struct error *err)
{
    const struct admin_settings *admin = settings;
    struct team_limits limits = team_default_limits;
    _auto_store_ struct store *store = NULL;
    struct instance instance;

    if (apply_options(admin, &limits, err) < 0 ||
        instance_open(&admin->instance, true, &instance, err) < 0 ||
        admin_open_store(&instance, &store, err) < 0 ||
        team_create(store, args[0], &limits, err) < 0)
        return err->code;
    announce_floor(&instance, &limits);
    return 0;
}

int admin_team_set(const void *settings, char **args, struct error *err)
{
    const struct admin_settings *admin = settings;
    _auto_store_ struct store *store = NULL;
    struct instance instance;
    struct team team = {0};

    if (instance_open(&admin->instance, true, &instance, err) < 0 ||
        admin_open_store(&instance, &store, err) < 0 || team_find(store, args[0], &team, err) < 0 ||
        apply_options(admin, &team.limits, err) < 0 || team_set_limits(store, &team, err) < 0)
        return err->code;
    announce_floor(&instance, &team.limits);
    return 0;
}

int admin_team_remove(const void *settings, char **args, struct error *err)
{
    const struct admin_settings *admin = settings;
    _auto_store_ struct store *store = NULL;
    struct team team = {0};

    if (strcmp(args[0], TEAM_DEFAULT_NAME) == 0)
        return fail(err, -EINVAL, "the default team cannot be deleted; revoke its keys instead");
    if (admin_open(&admin->instance, &store, err) < 0 || team_find(store, args[0], &team, err) < 0)
        return err->code;
    return team_delete(store, &team, err);
}

static void print_teams_as_json(const struct team *teams, int count)
{
    _auto_json_ json_t *list = json_array();

    for (const struct team *team = teams; team < teams + count; team++) {
        json_t *entry = json_pack("{s:s, s:s}", "id", team->id, "name", team->name);

        json_object_set_new(entry, "createdAt", json_from_time(team->created_unix_ms));
        json_object_set_new(entry, "sandboxes", json_integer(team->limits.sandboxes));
        json_object_set_new(entry, "cpu", json_integer(team->limits.cpu));
        json_object_set_new(entry, "memoryMB", json_integer(team->limits.memory_mb));
        json_object_set_new(entry, "diskMB", json_integer(team->limits.disk_mb));
        json_object_set_new(entry, "timeout", json_integer(team->limits.timeout_s));
        json_object_set_new(entry, "network", json_string(team->limits.network));
        json_object_set_new(entry, "isolation",
                            json_string(isolation_name(team->limits.isolation)));
        json_array_append_new(list, entry);
    }
    admin_print_json(list);
}

static void print_teams(const struct team *teams, int count)
{
    printf("%-20s %9s %4s %9s %8s %9s  %-8s  %s\n", "NAME", "SANDBOXES", "CPU", "MEMORY-MB",
           "DISK-MB", "TIMEOUT", "NETWORK", "ISOLATION");
    for (const struct team *team = teams; team < teams + count; team++)
        printf("%-20s %9" PRId64 " %4" PRId64 " %9" PRId64 " %8" PRId64 " %9" PRId64 "  %-8s  %s\n",
               team->name, team->limits.sandboxes, team->limits.cpu, team->limits.memory_mb,
               team->limits.disk_mb, team->limits.timeout_s, team->limits.network,
               isolation_name(team->limits.isolation));
}

int admin_team_list(const void *settings, char **args, struct error *err)
{
    const struct admin_settings *admin = settings;
    _auto_store_ struct store *store = NULL;
    _auto_free_ struct team *teams = NULL;

    (void)args;
    int r = admin_open(&admin->instance, &store, err);
    int count = r < 0 ? r : team_list(store, &teams, err);
    if (count < 0)
        return count;

    if (admin->json)
        print_teams_as_json(teams, count);
    else
        print_teams(teams, count);
    return 0;
}
