#include <errno.h>

#include "base/log.h"
#include "cluster/cluster.h"
#include "sandbox/network.h"
#include "sandbox/pause/heritage.h"
#include "sandbox/pause/state.h"
#include "sandbox/template_start.h"

/* What a restore takes at worst on a slow host, so that a capture is a clear gain. */
#define RESTORE_BASE_MS 500
#define RESTORE_MS_PER_MB 4

/* The templates whose processes cannot be saved, so that no create pays for another try. */
static struct {
    pthread_mutex_t lock;
    json_t *roots;
} hopeless = {PTHREAD_MUTEX_INITIALIZER};

static bool is_hopeless(const char *root)
{
    WITH_LOCK(&hopeless.lock);

    return json_field(hopeless.roots, root);
}

static void give_up_on(const char *root)
{
    WITH_LOCK(&hopeless.lock);

    hopeless.roots = hopeless.roots ?: json_object();
    json_object_set_new(hopeless.roots, root, json_true());
}

/* The start command sees a sandbox's variables and workspaces, so one that has any runs it anew. */
static bool is_plain(const struct heritage *heritage)
{
    return !heritage->revival && json_object_size(heritage->setup) == 0;
}

static int find(struct store *store, const char *team_id, const struct sandbox_spec *spec,
                bool only_ready, struct store_rows *ret_rows, struct error *err)
{
    return store_query(store,
                       "SELECT id FROM saved_states WHERE team_id = $1 AND purpose = $2"
                       " AND root = $3 AND cpu = $4 AND memory_mb = $5 AND disk_mb = $6"
                       " AND isolation = $7 AND ready >= $8 AND node = $9 LIMIT 1",
                       STORE_ARGS(STORE_TEXT(team_id), STORE_INT(SAVED_START),
                                  STORE_TEXT(spec->template_name), STORE_INT(spec->size.cpu),
                                  STORE_INT(spec->size.memory_mb), STORE_INT(spec->size.disk_mb),
                                  STORE_INT(spec->isolation), STORE_INT(only_ready),
                                  STORE_TEXT(node_self())),
                       ret_rows, err);
}

bool start_state_restore(struct sandboxes *all, const struct sandbox_request *request,
                         const struct template_choice *template, struct record *record,
                         struct heritage *heritage)
{
    _auto_rows_ struct store_rows rows = {0};
    struct error err;

    if (!template_has_start(template->description) || !is_plain(heritage) ||
        find(all->store, record->team_id, &record->spec, true, &rows, &err) <= 0)
        return false;

    const char *saved_id = store_row(&rows, 0)->bytes.ptr;
    if (revival_open(all, saved_id, record->team_id, SLICE(""), &heritage->own, &err) == 0 &&
        revival_restore(all, &heritage->own, 1000 * request->timeout_s, record->id, &err) == 0) {
        heritage->revival = &heritage->own;
        return true;
    }
    if (err.code != -EBUSY) {
        log_warning("template %s starts afresh: %s", record->spec.template_name, err.message);
        saved_destroy(all, saved_id);
    }
    return false;
}

/* What the command fetched with one sandbox's rules or credentials is not for the others. */
static bool has_default_network(const struct sandbox_request *request)
{
    return json_object_size(json_field(request->body, "network")) == 0 &&
           !json_is_false(json_field(request->body, "allow_internet_access")) &&
           !json_field(request->metadata, NETWORK_METADATA_KEY);
}

static int capture(struct sandboxes *all, struct live *live, int64_t start_ms, struct error *err)
{
    const struct sandbox *sandbox = &live->sandbox;
    struct saved saved = {.use = SAVED_START, .has_memory = true};
    _auto_rows_ struct store_rows rows = {0};
    struct sandbox_status status;
    WITH_LOCK(&live->turn);

    if (pause_settle(all, live, &status, err) < 0)
        return err->code;
    int64_t restore_ms =
        RESTORE_BASE_MS + RESTORE_MS_PER_MB * (int64_t)(status.usage.memory_bytes / MIB);
    if (start_ms < restore_ms || saved_check_quota(all, sandbox->team_id, err) < 0 ||
        find(all->store, sandbox->team_id, &sandbox->spec, false, &rows, err) != 0)
        return 0;

    if (saved_take(all, sandbox, &saved, err) < 0 || store_begin(all->store, err) < 0)
        return err->code;
    return store_end(all->store, saved_keep(all->store, &saved, err), err);
}

void start_state_offer(struct sandboxes *all, const struct sandbox_request *request,
                       const struct heritage *heritage, struct live *live, int64_t start_ms)
{
    const char *root = live->sandbox.spec.template_name;
    struct error err;

    if (start_ms < RESTORE_BASE_MS || !is_plain(heritage) || !has_default_network(request) ||
        is_hopeless(root) || capture(all, live, start_ms, &err) >= 0)
        return;
    log_warning("the start of template %s cannot be captured: %s", root, err.message);
    if (err.code == -EINVAL)
        give_up_on(root);
}
