#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "builder/build.h"

#define QUICK_BUILD_MS 150

const struct option_spec builder_options[] = {
    {OPTION_NUMBER, offsetof(struct builder_settings, retention_days), "build-retention-days",
     .placeholder = "N", .fallback = "30", .min = 0, .max = 36500,
     .help = "Keep a template's build this long after it has lost its last tag"},
    {OPTION_NUMBER, offsetof(struct builder_settings, cache_minutes), "build-cache-minutes",
     .placeholder = "N", .fallback = "4320", .min = 0, .max = 5000000,
     .help = "Keep a layer that is in no template this long after its last use"},
    {OPTION_NUMBER, offsetof(struct builder_settings, layers_mb), "team-layers-mb",
     .placeholder = "MB", .fallback = "102400", .min = 0, .max = INT32_MAX,
     .help = "The most that a team's layers may take on this host; 0 for no limit"},
    {OPTION_GROUP, offsetof(struct builder_settings, images), .group = image_options},
    {0},
};

/* `instance` is NULL for another node's. */
static int fail_interrupted(struct store *store, const char *owner, const struct instance *instance,
                            struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(
        store, "SELECT id, step, sandbox_id FROM template_builds WHERE status = $1 AND owner = $2",
        STORE_ARGS(STORE_INT(BUILD_BUILDING), STORE_TEXT(owner)), &rows, err);
    for (size_t i = 0; r >= 0 && i < rows.count; i++) {
        const struct store_value *row = store_row(&rows, i);
        _auto_free_ char *reason = xasprintf("step %s was interrupted: %s", row[1].bytes.ptr,
                                             instance ? "the server restarted" : "its node died");
        struct template_build build = {0};
        struct error ignored;

        slice_copy(row[0].bytes, build.id, sizeof build.id);
        slice_copy(row[1].bytes, build.step, sizeof build.step);
        if (instance && row[2].bytes.len)
            (void)supervisor_kill(instance, row[2].bytes.ptr, &ignored);
        build_log_line(&(struct build_log){store, &build}, BUILD_LEVEL_ERROR, "%s", reason);
        r = template_fail_build(store, build.id, reason, err);
    }
    return r;
}

int builds_report_lost(struct store *store, const char *node_id, struct error *err)
{
    return fail_interrupted(store, node_id, NULL, err);
}

int builder_start(const struct builder_setup *setup, struct builder **ret_builder,
                  struct error *err)
{
    if (fail_interrupted(setup->store, setup->owner, setup->instance, err) < 0)
        return err->code;

    struct builder *builder = *ret_builder = xcalloc(1, sizeof *builder);
    *builder = (struct builder){*setup, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                                PTHREAD_COND_INITIALIZER};
    TAILQ_INIT(&builder->builds);
    int r = thread_start(tidy_forever, builder, NULL);
    return r < 0 ? fail_code(err, r, "start a thread") : 0;
}

void builder_tidy_soon(struct builder *builder)
{
    WITH_LOCK(&builder->lock);

    builder->wants_tidying = true;
    pthread_cond_signal(&builder->tidy_wanted);
}

static void build_free(struct build **build)
{
    if (!*build)
        return;
    template_build_free(&(*build)->row);
    recipe_free(&(*build)->recipe);
    build_log_free(&(*build)->log);
    free(take_ptr(build));
}

/* Of the same team. For a build that is not in the list yet, that is all of them. */
static size_t count_ahead(const struct build *build)
{
    size_t count = 0;

    for (const struct build *other = TAILQ_FIRST(&build->builder->builds); other && other != build;
         other = TAILQ_NEXT(other, in_builder))
        count += strcmp(other->team.id, build->team.id) == 0;
    return count;
}

/* The layers of the team's running builds are in no template yet, and must not make room. */
static struct layer_claim claim_of(const struct build *build)
{
    struct layer_claim claim = {build->team.id, build->builder->setup.settings.layers_mb,
                                build->began_ms};

    for (const struct build *other = TAILQ_FIRST(&build->builder->builds); other;
         other = TAILQ_NEXT(other, in_builder))
        if (other->began_ms && strcmp(other->team.id, build->team.id) == 0)
            claim.busy_since_ms = MIN(claim.busy_since_ms, other->began_ms);
    return claim;
}

static void await_turn(struct build *build)
{
    WITH_LOCK(&build->builder->lock);

    if (count_ahead(build) >= TEAM_RUNNING_BUILDS_MAX)
        build_log_line(&build->log, BUILD_LEVEL_INFO, "Waiting for the team's earlier builds");
    while (count_ahead(build) >= TEAM_RUNNING_BUILDS_MAX)
        pthread_cond_wait(&build->builder->build_ended, &build->builder->lock);
    build->began_ms = clock_now_ms();
    build->claim = claim_of(build);
}

static void *run_thread(void *argument)
{
    _cleanup_(build_free) struct build *build = argument;
    struct builder *builder = build->builder;

    await_turn(build);
    build_run(build);

    WITH_LOCK(&builder->lock);
    TAILQ_REMOVE(&builder->builds, build, in_builder);
    pthread_cond_broadcast(&builder->build_ended);
    return NULL;
}

static bool is_listed(const struct builder *builder, const char *id)
{
    for (const struct build *build = TAILQ_FIRST(&builder->builds); build;
         build = TAILQ_NEXT(build, in_builder))
        if (strcmp(build->row.id, id) == 0)
            return true;
    return false;
}

/* Under the lock. On success the build is its thread's. */
static int launch(struct build *build, struct error *err)
{
    const struct builder_setup *setup = &build->builder->setup;

    if (count_ahead(build) >= TEAM_QUEUED_BUILDS_MAX)
        return fail(err, -EDQUOT, "the team has %d builds under way", TEAM_QUEUED_BUILDS_MAX);

    int r = store_run(setup->store,
                      "UPDATE template_builds SET status = $2, owner = $3, step = 'base'"
                      " WHERE id = $1 AND status = $4 AND snapshot_id = ''",
                      STORE_ARGS(STORE_TEXT(build->row.id), STORE_INT(BUILD_BUILDING),
                                 STORE_TEXT(setup->owner), STORE_INT(BUILD_WAITING)),
                      err);
    if (r <= 0)
        return r ?: fail(err, -EINVAL, "build %s has been started already", build->row.id);

    r = thread_start(run_thread, build, NULL);
    if (r < 0) {
        (void)template_fail_build(setup->store, build->row.id, "the server is overloaded", err);
        return fail_code(err, r, "start a thread");
    }
    TAILQ_INSERT_TAIL(&build->builder->builds, build, in_builder);
    return 0;
}

int builder_begin(struct builder *builder, const struct team *team, const char *key_id,
                  const struct template_build *row, json_t *body, struct error *err)
{
    _cleanup_(build_free) struct build *build = xcalloc(1, sizeof *build);

    build->builder = builder;
    build->team = *team;
    slice_copy(slice_of(key_id), build->key_id, sizeof build->key_id);
    build->row = *row;
    build->row.content = json_object();
    build->log = (struct build_log){builder->setup.store, &build->row};
    if (recipe_parse(body, &build->recipe, err) < 0) {
        struct error ignored;

        if (row->status == BUILD_WAITING && !*row->snapshot_id)
            (void)template_fail_build(builder->setup.store, row->id, err->message, &ignored);
        return err->code;
    }

    WITH_LOCK(&builder->lock);
    if (launch(build, err) < 0)
        return err->code;
    build = NULL;

    for (int64_t deadline = deadline_in(QUICK_BUILD_MS); is_listed(builder, row->id);)
        if (!condition_wait(&builder->build_ended, &builder->lock, deadline))
            break;
    return 0;
}
