#include "sandbox/template_start.h"

#include <errno.h>

#include "base/clock.h"
#include "sandbox/lifecycle.h"

#define TAIL_MAX 300
/* The script reports a timeout itself, with the commands' output. */
#define GRACE_S 10
#define TEXT_OF(number) #number
#define AS_TEXT(macro) TEXT_OF(macro)

bool template_has_start(const json_t *description)
{
    return json_field(description, "startCmd") || json_field(description, "readyCmd");
}

int template_run_start(struct sandboxes *all, const struct sandbox *sandbox,
                       const json_t *description, json_t *overrides, struct sandbox_process watcher,
                       struct error *err)
{
    _auto_json_ json_t *env = json_copy(json_field(description, "buildEnv"));
    const char *argv[] = {
        "/bin/sh",
        STEP_SCRIPT("start.sh"),
        json_string_value(json_field(description, "startCmd")) ?: "",
        json_string_value(json_field(description, "readyCmd")) ?: "",
        AS_TEXT(TEMPLATE_READY_S),
        NULL,
    };

    json_object_update_existing(env, overrides);
    watcher.argv = argv;
    watcher.env = env;
    watcher.deadline = deadline_in((int64_t)1000 * (TEMPLATE_READY_S + GRACE_S));
    return sandbox_run(all, sandbox, &watcher, err);
}

static int keep_tail(void *context, bool is_stderr, struct slice bytes, struct error *err)
{
    struct buffer *tail = context;
    struct slice dropped;

    (void)is_stderr, (void)err;
    if (bytes.len > TAIL_MAX)
        slice_take(&bytes, bytes.len - TAIL_MAX, &dropped);
    if (tail->len + bytes.len > TAIL_MAX)
        buffer_consume(tail, tail->len + bytes.len - TAIL_MAX);
    buffer_append(tail, bytes);
    return 0;
}

int template_await_ready(struct sandboxes *all, const struct sandbox *sandbox,
                         const json_t *description, json_t *env_vars, struct error *err)
{
    _auto_buffer_ struct buffer tail = BUFFER(TAIL_MAX);
    const struct sandbox_process watcher = {.on_output = keep_tail, .context = &tail};

    if (sandbox_set_timeout(all, sandbox, TEMPLATE_READY_S + 2 * GRACE_S, TIMEOUT_EXTEND, err) < 0)
        return err->code;

    int r = template_run_start(all, sandbox, description, env_vars, watcher, err);
    if (r > 0)
        fail(err, -EINVAL, "%.*s", SLICE_ARG(slice_trim(buffer_slice(&tail))));
    return r ? fail(err, -EINVAL, "the template did not become ready: %s", err->message) : 0;
}
