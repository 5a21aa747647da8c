/* Joining, and the renewals of the lease. */
#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/random.h"
#include "cluster/state.h"
#include "store/postgres.h"
#include "store/setting.h"

#define DEFAULT_PORT "7481"
#define NAME_CHARACTERS RANDOM_ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_."
#define RENEWAL_PATIENCE_MS 2000
#define SETTING_FINGERPRINT "cluster"

#define SETTING(field) offsetof(struct cluster_settings, field)

const struct option_spec cluster_options[] = {
    {OPTION_TEXT, SETTING(name), "node-name", .placeholder = "NAME",
     .help = "What to call this node of a cluster (default: the host's name)"},
    {OPTION_TEXT, SETTING(address), "node-address", .placeholder = "IP:PORT",
     .help = "Where other nodes call it (default: as the database sees it, port " DEFAULT_PORT ")"},
    {OPTION_NUMBER, SETTING(lease_s), "node-lease", .placeholder = "SECONDS", .fallback = "60",
     .min = 6, .max = 3600,
     .help = "Without the database this long, it is dead; it stops after two thirds"},
    {OPTION_FLAG, SETTING(gateway_only), "gateway-only", .help = "Place no sandboxes on this node"},
    {0},
};

/* The first node leaves a trace of its key, so that one with another key is told before it makes
 * tokens that no other accepts. */
static int check_key(struct store *store, const unsigned char *key, struct error *err)
{
    unsigned char digest[crypto_hash_sha256_BYTES];
    char own[2 * sizeof digest + 1], stored[sizeof own] = "";

    crypto_hash_sha256(digest, key, CLUSTER_KEY_SIZE);
    sodium_bin2hex(own, sizeof own, digest, sizeof digest);
    if (store_run(store, "INSERT INTO settings VALUES ($1, $2) ON CONFLICT DO NOTHING",
                  STORE_ARGS(STORE_TEXT(SETTING_FINGERPRINT), STORE_TEXT(own)), err) < 0 ||
        setting_read(store, SETTING_FINGERPRINT, stored, sizeof stored, err) < 0)
        return err->code;
    if (strcmp(own, stored) != 0)
        return fail(err, -EKEYREJECTED,
                    "this node's seed is not the cluster's; give it the first node's seed and "
                    "master key, with --seed-file and --master-key-file");
    return 0;
}

static int choose_name(struct cluster *cluster, struct error *err)
{
    const char *given = cluster->setup.settings.name;
    char *name = cluster->name;

    if (!given)
        gethostname(name, sizeof cluster->name - 1);
    else if (!slice_copy(slice_of(given), name, sizeof cluster->name) || !*name ||
             name[strspn(name, NAME_CHARACTERS)])
        return fail(err, -EINVAL, "--node-name takes up to %d letters, digits and '-_.'",
                    NODE_NAME_SIZE - 1);
    return 0;
}

static int listen_for_peers(struct cluster *cluster, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    if (cluster->setup.settings.address)
        return peers_listen(cluster, cluster->setup.settings.address, err);
    if (store_query(cluster->setup.store, "SELECT coalesce(host(inet_client_addr()), '127.0.0.1')",
                    NULL, &rows, err) < 0)
        return err->code;

    const char *host = store_row(&rows, 0)->bytes.ptr;
    _auto_free_ char *address =
        xasprintf(strchr(host, ':') ? "[%s]:" DEFAULT_PORT : "%s:" DEFAULT_PORT, host);
    return peers_listen(cluster, address, err);
}

int cluster_open(const struct cluster_setup *setup, struct cluster **ret_cluster, struct error *err)
{
    static const struct postgres_settings for_leases = {1, RENEWAL_PATIENCE_MS, true};
    static struct cluster cluster = {.lock = PTHREAD_MUTEX_INITIALIZER};
    _auto_free_ char *url = NULL;

    *ret_cluster = NULL;
    if (!store_is_shared(setup->store))
        return 0;

    cluster.setup = *setup;
    cluster.setup.key = NULL;
    if (choose_name(&cluster, err) < 0 || check_key(setup->store, setup->key, err) < 0 ||
        store_locate(setup->folder, setup->url, &url, err) < 0 ||
        node_load_self(setup->folder, err) < 0 || store_link(setup->folder, url, err) < 0 ||
        postgres_open(url, &for_leases, &cluster.lease_store, err) < 0 ||
        identity_make(setup->key, node_self(), &cluster.tls, err) < 0 ||
        listen_for_peers(&cluster, err) < 0)
        return fail_context(err, "join the cluster");
    *ret_cluster = &cluster;
    return 0;
}

void cluster_watch(struct cluster *cluster, const struct cluster_watcher *watcher)
{
    if (!cluster)
        return;
    if (cluster->watcher_count == WATCHERS_MAX)
        abort();
    cluster->watchers[cluster->watcher_count++] = *watcher;
}

/* The last third is for the sandboxes to die in, and for clocks that run at different rates. */
static int64_t working_time_ms(const struct cluster *cluster)
{
    return cluster->setup.settings.lease_s * 1000 * 2 / 3;
}

/* Returns 1, or 0 if this node has been declared dead. */
static int renew(struct cluster *cluster, int64_t *stops_at, struct error *err)
{
    const struct cluster_setup *setup = &cluster->setup;
    struct node_offer offer = {0};

    if (setup->measure(setup->context, &offer, err) < 0)
        return err->code;

    /* From before the database reads its clock, so that a slow answer shortens our time. */
    int64_t deadline = deadline_in(working_time_ms(cluster));
    int r =
        store_run(cluster->lease_store,
                  "UPDATE nodes SET renewed_ms = " DATABASE_NOW_MS
                  ", lease_end_ms = " DATABASE_NOW_MS " + $3, sandboxes = $4, room = $5,"
                  " free_mb = $6, isolations = $7, templates = $8"
                  " WHERE id = $1 AND epoch = $2 AND state <> " NODE_IS_DEAD,
                  STORE_ARGS(STORE_TEXT(node_self()), STORE_INT(cluster->epoch),
                             STORE_INT(setup->settings.lease_s * 1000), STORE_INT(offer.sandboxes),
                             STORE_INT(offer.room), STORE_INT(offer.free_mb),
                             STORE_INT(setup->settings.gateway_only ? 0 : offer.isolations),
                             STORE_TEXT(offer.templates)),
                  err);
    if (r < 0)
        return r;
    *stops_at = r > 0 ? deadline : clock_now_ms();
    return setup->fence(setup->context, *stops_at, err) ?: r;
}

static void warn_watchers(const struct cluster *cluster, int64_t left_ms)
{
    for (size_t i = 0; i < cluster->watcher_count; i++)
        if (cluster->watchers[i].lease_running_out)
            cluster->watchers[i].lease_running_out(cluster->watchers[i].context, left_ms);
}

static void *renew_forever(void *context)
{
    struct cluster *cluster = context;
    int64_t stops_at = deadline_in(working_time_ms(cluster));
    struct error err;

    for (bool has_warned = false;;) {
        clock_sleep_ms(NODE_RENEWAL_MS);

        bool was_steady = cluster->steady_since != NO_DEADLINE;
        int r = renew(cluster, &stops_at, &err);
        int64_t left_ms = stops_at - clock_now_ms();
        if (r == 0) {
            log_error("this node has been declared dead, and starts again");
        } else if (r > 0 && !was_steady) {
            log_info("the lease is renewed again");
            cluster->steady_since = clock_now_ms();
            has_warned = false;
        } else if (r < 0 && was_steady) {
            log_warning("renew the lease: %s; without it this node stops in %d s", err.message,
                        (int)(left_ms / 1000));
            cluster->steady_since = NO_DEADLINE;
        }
        if (r < 0 && !has_warned && left_ms < working_time_ms(cluster) / 2) {
            has_warned = true;
            warn_watchers(cluster, left_ms);
        }
    }
    return NULL;
}

static int enrol(struct cluster *cluster, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    if (bury_if_dead(cluster, node_self(), err) < 0 ||
        store_query(cluster->setup.store,
                    "INSERT INTO nodes (id, name, address, renewed_ms, lease_end_ms)"
                    " VALUES ($1, $2, $3, " DATABASE_NOW_MS ", " DATABASE_NOW_MS " + $4)"
                    " ON CONFLICT (id) DO UPDATE SET name = $2, address = $3, buried = 0,"
                    " renewed_ms = excluded.renewed_ms, lease_end_ms = excluded.lease_end_ms,"
                    " epoch = nodes.epoch + nodes.buried, state = nodes.state * (1 - nodes.buried)"
                    " RETURNING epoch",
                    STORE_ARGS(STORE_TEXT(node_self()), STORE_TEXT(cluster->name),
                               STORE_TEXT(cluster->address),
                               STORE_INT(cluster->setup.settings.lease_s * 1000)),
                    &rows, err) < 0)
        return err->code;
    cluster->epoch = store_row(&rows, 0)->number;
    return 0;
}

int cluster_join(struct cluster *cluster, struct error *err)
{
    int64_t stops_at;

    if (!cluster)
        return 0;

    struct store *store = cluster->setup.store;
    if (store_begin(store, err) < 0 || store_end(store, enrol(cluster, err), err) < 0 ||
        renew(cluster, &stops_at, err) < 0)
        return fail_context(err, "join the cluster");
    cluster->steady_since = clock_now_ms();
    log_info("joined the cluster as %s (%s), at %s", cluster->name, node_self(), cluster->address);

    int r = thread_start(renew_forever, cluster, NULL) ?: thread_start(bury_forever, cluster, NULL);
    return r < 0 ? fail_code(err, r, "start a thread") : 0;
}
