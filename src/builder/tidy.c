/* Decides what is no longer used: builds, then the supervisor's templates, then their layers. */
#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/clock_jump.h"
#include "base/log.h"
#include "builder/build.h"
#include "builder/upload.h"

#define MINUTE_MS ((int64_t)60 * 1000)
#define DAY_MS (MINUTE_MS * 60 * 24)
#define INTERVAL_MS (5 * MINUTE_MS)
/* For a client to upload a build's files and start it. */
#define WAITING_MAX_MS (360 * MINUTE_MS)
/* A step's row is small, and is of use for as long as any template has its layer. */
#define STEP_ROW_MS (365 * DAY_MS)
#define MARGIN_MS 1000

/* A template's latest build stays, because it gives the template its status. */
static int expire_rows(const struct builder_setup *setup, struct error *err)
{
    int64_t now = clock_cautious_unix_ms();

    if (store_run(setup->store,
                  "UPDATE template_builds SET status = $1, reason = 'it was never started',"
                  " updated_ms = $2 WHERE status = $3 AND created_ms < $4",
                  STORE_ARGS(STORE_INT(BUILD_ERROR), STORE_INT(now), STORE_INT(BUILD_WAITING),
                             STORE_INT(now - WAITING_MAX_MS)),
                  err) < 0 ||
        store_run(setup->store, "DELETE FROM template_steps WHERE used_ms < $1",
                  STORE_ARGS(STORE_INT(now - STEP_ROW_MS)), err) < 0)
        return err->code;
    return store_run(
        setup->store,
        "DELETE FROM template_builds WHERE status >= $1 AND updated_ms <= $2 AND untagged_ms <= $2"
        " AND number < (SELECT build_count FROM templates WHERE id = template_builds.template_id)"
        " AND NOT EXISTS (SELECT 1 FROM template_tags WHERE build_id = template_builds.id)"
        " AND NOT EXISTS (SELECT 1 FROM sandboxes s"
        " WHERE s.template = template_builds.id AND " SANDBOX_NEEDS_TEMPLATE ")",
        STORE_ARGS(STORE_INT(BUILD_READY),
                   STORE_INT(now - setup->settings.retention_days * DAY_MS)),
        err);
}

/* The layers of a running build are in no template yet, but were all used since it began. */
static int64_t longest_run_ms(struct builder *builder)
{
    WITH_LOCK(&builder->lock);
    int64_t now = clock_now_ms(), longest = 0;

    for (const struct build *build = TAILQ_FIRST(&builder->builds); build;
         build = TAILQ_NEXT(build, in_builder))
        if (build->began_ms)
            longest = MAX(longest, now - build->began_ms);
    return longest + MARGIN_MS;
}

static int tidy(struct builder *builder, struct error *err)
{
    const struct builder_setup *setup = &builder->setup;
    int64_t cache_ms = setup->settings.cache_minutes * MINUTE_MS;
    uint64_t freed = 0;

    if (expire_rows(setup, err) < 0 || roots_remove_unused(setup, err) < 0)
        return err->code;

    int64_t running_ms = longest_run_ms(builder), idle_ms = MAX(cache_ms, running_ms);
    if (supervisor_layers_collect(setup->instance, idle_ms, &freed, err) < 0)
        return err->code;
    if (freed)
        log_info("freed %" PRIu64 " MiB of unused layers", freed >> 20);
    uploads_expire(setup->instance, clock_cautious_unix_ms() - idle_ms - WAITING_MAX_MS);
    return 0;
}

static void await_reason(struct builder *builder)
{
    WITH_LOCK(&builder->lock);
    int64_t deadline = deadline_in(INTERVAL_MS);

    while (!builder->wants_tidying &&
           condition_wait(&builder->tidy_wanted, &builder->lock, deadline))
        continue;
    builder->wants_tidying = false;
}

void *tidy_forever(void *argument)
{
    for (;;) {
        struct error err;

        await_reason(argument);
        /* This also gathers a run of deletions into one round. */
        clock_sleep_ms(MARGIN_MS);
        if (tidy(argument, &err) < 0)
            log_warning("clear away unused builds: %s", err.message);
    }
    return NULL;
}
