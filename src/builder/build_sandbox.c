/* The sandboxes of a build. Each is the team's like any other: its limits, its isolation level,
 * its network ceiling and its credits apply. It gets no secret and no workspace. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/utf8.h"
#include "builder/build.h"
#include "sandbox/isolation.h"
#include "sandbox/lifecycle.h"
#include "supervisor_client/client.h"

#define STEP_MAX_S 3600
#define ROOM_WAIT_MS 600000
#define ROOM_POLL_MS 500
#define SWEEP_MS 5000

struct stage {
    struct build *build;
    const struct action *action;
    char root[TEMPLATE_NAME_SIZE]; /* set if it was defined for this sandbox */
    struct sandbox *sandbox;
    int64_t deadline;
};

#define _auto_stage_ _cleanup_(stage_close)

/* A root that cannot be removed is left to the thread that tidies. */
static void stage_close(struct stage *stage)
{
    const struct builder_setup *setup = &stage->build->builder->setup;
    struct error ignored;

    if (stage->sandbox)
        sandbox_dispose(setup->sandboxes, stage->sandbox);
    sandbox_release(&stage->sandbox);
    if (*stage->root)
        (void)root_remove(setup, stage->root, &ignored);
}

static json_t *describe_sandbox(const struct build *build, const char *template)
{
    const struct sandbox_size *size = &build->row.size;
    json_t *metadata = json_pack("{s:s}", "buildID", build->row.id);

    if (size->cpu)
        json_object_set_new(metadata, "areia.cpu", json_sprintf("%u", size->cpu));
    if (size->memory_mb)
        json_object_set_new(metadata, "areia.memory_mb", json_sprintf("%u", size->memory_mb));
    if (size->disk_mb)
        json_object_set_new(metadata, "areia.disk_mb", json_sprintf("%u", size->disk_mb));
    return json_pack("{s:s, s:I, s:o}", "templateID", template, "timeout",
                     (json_int_t)MIN(build->team.limits.timeout_s, STEP_MAX_S), "metadata",
                     metadata);
}

static int create(struct stage *stage, const char *template, const json_t *content,
                  struct error *err)
{
    struct build *build = stage->build;
    const struct builder_setup *setup = &build->builder->setup;
    struct team team;

    /* The operator may have changed its limits since the last step. */
    if (build_check_in(build, err) < 0 || team_find(setup->store, build->team.name, &team, err) < 0)
        return err->code;
    build->team.limits = team.limits;

    _auto_json_ json_t *body = describe_sandbox(build, template);
    _auto_request_ struct sandbox_request request = {
        .team = &build->team,
        .key_id = build->key_id,
        .body = body,
        .unfinished = content,
    };
    if (sandbox_request_parse(&request, err) < 0 ||
        sandbox_create(setup->sandboxes, &request, &stage->sandbox, err) < 0)
        return err->code;

    stage->deadline = deadline_in(1000 * request.timeout_s);
    return store_run(setup->store, "UPDATE template_builds SET sandbox_id = $2 WHERE id = $1",
                     STORE_ARGS(STORE_TEXT(build->row.id), STORE_TEXT(stage->sandbox->id)), err);
}

static int create_when_there_is_room(struct stage *stage, const char *template,
                                     const json_t *content, struct error *err)
{
    int64_t deadline = deadline_in(ROOM_WAIT_MS);

    for (bool is_first = true;; is_first = false) {
        int r = create(stage, template, content, err);
        if ((r != -EDQUOT && r != -EBUSY) || clock_now_ms() >= deadline)
            return r;
        if (is_first)
            build_log_line(&stage->build->log, BUILD_LEVEL_WARN, "Waiting: %s", err->message);
        clock_sleep_ms(ROOM_POLL_MS);
    }
}

static int stage_open(struct stage *stage, const char *built_in, struct error *err)
{
    struct build *build = stage->build;
    _auto_json_ json_t *content = json_copy(build->row.content);

    build->log.last_output[0] = '\0';
    if (built_in)
        return create_when_there_is_room(stage, built_in, NULL, err);

    json_object_del(content, "startCmd");
    json_object_del(content, "readyCmd");
    if (build->stack.layer_count == 0 && template_name_is_reserved(build->stack.parent))
        return create_when_there_is_room(stage, build->stack.parent, content, err);

    strcpy(stage->root, "step-");
    random_text(stage->root + strlen("step-"), TEMPLATE_ID_SIZE, RANDOM_ALPHANUMERIC);
    build->stack.transient = true;
    return root_define(build, stage->root, err)
               ?: create_when_there_is_room(stage, stage->root, content, err);
}

static int on_output(void *context, bool is_stderr, struct slice bytes, struct error *err)
{
    const struct stage *stage = context;
    struct buffer *result = stage->action ? stage->action->result : NULL;

    if (is_stderr || !result)
        build_log_output(&stage->build->log, is_stderr, bytes);
    else if (!buffer_append(result, bytes))
        return fail(err, -EFBIG, "its report is too long");
    return 0;
}

static int check_in(void *context, struct error *err)
{
    return build_check_in(((struct stage *)context)->build, err);
}

static int conclude(struct stage *stage, int status, struct error *err)
{
    struct build_log *log = &stage->build->log;

    build_log_flush(log);
    if (status < 0 && clock_now_ms() >= stage->deadline - SWEEP_MS)
        return fail(err, -ETIME, "it ran for as long as a step may");
    if (status <= 0)
        return status;
    if (!stage->action)
        return fail(err, -ECANCELED, "%s", log->last_output);
    return fail(err, -ECANCELED, "exit status %d%s%s", status, *log->last_output ? ": " : "",
                log->last_output);
}

static int ignore_output(void *context, bool is_stderr, struct slice bytes, struct error *err)
{
    (void)context, (void)is_stderr, (void)bytes, (void)err;
    return 0;
}

/* What a step left running would go on writing while its files are read. */
static int capture(const struct stage *stage, struct layer *ret_layer, struct error *err)
{
    const struct builder_setup *setup = &stage->build->builder->setup;
    const struct sandbox_process sweep = {
        .argv = (const char *[]){"/bin/sh", "-c", "kill -9 -1", NULL},
        .user = "root",
        .deadline = deadline_in(SWEEP_MS),
        .on_output = ignore_output,
    };

    (void)sandbox_run(setup->sandboxes, stage->sandbox, &sweep, err);
    return supervisor_layer_capture(setup->instance, stage->sandbox->id, &stage->build->claim,
                                    ret_layer, err);
}

int build_perform(struct build *build, const json_t *identity, const struct action *action,
                  struct error *err)
{
    struct sandboxes *all = build->builder->setup.sandboxes;
    _auto_stage_ struct stage stage = {build, action};
    struct layer layer;

    if (stage_open(&stage, action->template, err) < 0)
        return err->code;
    if (action->input.len &&
        sandbox_write_file(all, stage.sandbox, STEP_INPUT, action->input, stage.deadline, err) < 0)
        return fail_context(err, "send the files to its sandbox");

    const struct sandbox_process process = {
        .argv = action->argv,
        .user = action->user,
        .env = action->has_build_env ? json_field(build->row.content, "buildEnv") : NULL,
        .deadline = stage.deadline,
        .on_output = on_output,
        .check_in = check_in,
        .context = &stage,
    };
    int r = conclude(&stage, sandbox_run(all, stage.sandbox, &process, err), err);
    if (r < 0 || !identity)
        return r;
    if (action->result && !utf8_is_valid(buffer_slice(action->result)))
        return fail(err, -EBADMSG, "its report is not UTF-8");
    return capture(&stage, &layer, err)
               ?: build_remember(build, identity, &layer, action->result, err);
}

int build_try_start(struct build *build, struct error *err)
{
    _auto_stage_ struct stage stage = {build};
    const struct sandbox_process watcher = {
        .on_output = on_output,
        .check_in = check_in,
        .context = &stage,
    };

    if (stage_open(&stage, NULL, err) < 0)
        return err->code;
    return conclude(&stage,
                    template_run_start(build->builder->setup.sandboxes, stage.sandbox,
                                       build->row.content, NULL, watcher, err),
                    err);
}

int build_bake(struct build *build, struct error *err)
{
    const struct instance *instance = build->builder->setup.instance;
    const struct team_limits *limits = &build->team.limits;
    const struct sandbox_size *size = &build->row.size;
    const int64_t deadline = deadline_in(1000LL * STEP_MAX_S);
    struct sandbox_spec spec = {
        .size = {(uint32_t)MIN(size->cpu ?: SANDBOX_DEFAULT_CPU, limits->cpu),
                 (uint32_t)MIN(size->memory_mb ?: SANDBOX_DEFAULT_MEMORY_MB, limits->memory_mb),
                 SANDBOX_MIN_DISK_MB},
    };
    int r = isolation_choose(instance, &build->team, NULL, &spec.isolation, err);

    if (r < 0 || spec.isolation != ISOLATION_MICROVM)
        return r;
    memcpy(spec.template_name, build->row.root, sizeof spec.template_name);
    build_log_line(&build->log, BUILD_LEVEL_INFO, "Booting a VM of it, once, for its snapshot");
    while ((r = supervisor_bake(instance, &spec, err)) == -EBUSY && clock_now_ms() < deadline) {
        if (build_check_in(build, err) < 0)
            return err->code;
        clock_sleep_ms(ROOM_POLL_MS);
    }
    return r;
}
