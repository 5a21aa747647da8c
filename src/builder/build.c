/* A build from its base to its end. */
#include "builder/build.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "objects/objects.h"

#define TITLE_MAX 100
#define RETRY_MS 5000

int build_check_in(struct build *build, struct error *err)
{
    int r = store_run(
        build->builder->setup.store,
        "UPDATE template_builds SET step = $2, updated_ms = $3 WHERE id = $1 AND status = $4",
        STORE_ARGS(STORE_TEXT(build->row.id), STORE_TEXT(build->row.step),
                   STORE_INT(clock_unix_ms()), STORE_INT(BUILD_BUILDING)),
        err);
    return r == 0 ? fail(err, -ECANCELED, "the template was deleted") : r < 0 ? r : 0;
}

/* `title` is what the log, and a failure, call the stage. */
static int enter(struct build *build, const char *stage, const char *title, struct error *err)
{
    slice_copy(slice_of(stage), build->row.step, sizeof build->row.step);
    build_log_line(&build->log, BUILD_LEVEL_INFO, "[%s] %s", stage, title);
    return build_check_in(build, err);
}

static int name_failure(const struct build *build, const char *title, struct error *err)
{
    struct slice start = {title, strcspn(title, "\n")};

    start.len = start.len < TITLE_MAX ? start.len : TITLE_MAX;
    return fail_context(err, "step %s (%.*s%s) failed", build->row.step, SLICE_ARG(start),
                        title[start.len] ? "…" : "");
}

static int run_base(struct build *build, struct error *err)
{
    const struct recipe *recipe = &build->recipe;
    _auto_free_ char *title = xasprintf("FROM %s", recipe->image ?: recipe->template ?: "archive");

    build->skips_cache = recipe->force;
    if (enter(build, "base", title, err) < 0 || build_take_base(build, err) < 0)
        return name_failure(build, title, err);
    return 0;
}

/* The values of variables are often secrets, so only their names are shown. */
static char *title_of(const struct step *step)
{
    _auto_buffer_ struct buffer title = BUFFER(BUILD_LOG_LINE_MAX);
    size_t count = step->type == STEP_ENV ? json_array_size(step->args) : 1;

    buffer_append(&title, slice_of(step->type_name));
    for (size_t i = 0; i < count; i += 2)
        buffer_printf(&title, " %.1000s", step_argument(step, i));
    if (step->type == STEP_COPY)
        buffer_printf(&title, " %.1000s", step_argument(step, 1));
    return xstrdup(buffer_text(&title));
}

static int run_step(struct build *build, size_t index, struct error *err)
{
    const struct step *step = &build->recipe.steps[index];
    _auto_free_ char *number = xasprintf("%zu", index + 1), *title = title_of(step);

    build->skips_cache |= step->force;
    if (enter(build, number, title, err) < 0 || build_take_step(build, step, err) < 0)
        return name_failure(build, title, err);
    return 0;
}

static int try_start(struct build *build, struct error *err)
{
    const json_t *content = build->row.content;
    _auto_json_ json_t *identity =
        json_pack("[s, O?, O?, i, i]", "start", json_field(content, "startCmd"),
                  json_field(content, "readyCmd"), build->row.size.cpu, build->row.size.memory_mb);

    int r = build_recall(build, identity, NULL, err);
    if (r != 0)
        return r;
    return build_try_start(build, err) ?: build_remember(build, identity, NULL, NULL, err);
}

static int finalize(struct build *build, struct error *err)
{
    const struct recipe *recipe = &build->recipe;
    json_t *content = build->row.content;

    if (recipe->start) {
        json_object_set_new(content, "startCmd", json_string(recipe->start));
        json_object_del(content, "readyCmd");
    }
    if (recipe->ready)
        json_object_set_new(content, "readyCmd", json_string(recipe->ready));

    const char *start = json_string_value(json_field(content, "startCmd"));
    _auto_free_ char *title = start ? xasprintf("START %s", start) : xstrdup("SAVE");
    if (enter(build, "finalize", title, err) < 0 ||
        (template_has_start(content) && try_start(build, err) < 0))
        return name_failure(build, title, err);

    build->stack.transient = false;
    if (root_define(build, build->row.root, err) < 0 || build_bake(build, err) < 0 ||
        root_publish(build->builder->setup.objects, build->row.root, err) < 0)
        return name_failure(build, "SAVE", err);

    /* First, because a client stops reading the log once it has seen the end. */
    build_log_line(&build->log, BUILD_LEVEL_INFO, "Built in %.1f s",
                   (double)(clock_now_ms() - build->began_ms) / 1000);
    if (template_finish_build(build->builder->setup.store, &build->row, err) < 0)
        return name_failure(build, "SAVE", err);
    return 0;
}

void build_run(struct build *build)
{
    struct error err, later;

    int r = run_base(build, &err);
    for (size_t i = 0; r == 0 && i < build->recipe.step_count; i++)
        r = run_step(build, i, &err);
    if (r == 0 && finalize(build, &err) == 0)
        return;

    build_log_line(&build->log, BUILD_LEVEL_ERROR, "%s", err.message);
    /* Its client waits for as long as the store says that it runs. */
    while (template_fail_build(build->builder->setup.store, build->row.id, err.message, &later) <
           0) {
        log_error("record the failure of build %s: %s", build->row.id, later.message);
        clock_sleep_ms(RETRY_MS);
    }
}
