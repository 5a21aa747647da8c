#include "supervisor/requests/requests.h"

#include <errno.h>
#include <fcntl.h>

#include "base/clock.h"
#include "base/fd.h"
#include "supervisor/layers/stack.h"
#include "supervisor/microvm/vms.h"
#include "supervisor/namespace/network.h"

/* The sandbox that `id` must name. */
enum subject {
    ABOUT_NOTHING,
    ABOUT_ANY,
    ABOUT_RUNNING
};

static int handle_create(struct supervisor *supervisor, struct call *call, struct error *err)
{
    const struct sandbox_spec *spec = &call->request.spec;
    struct template *template;

    if (supervisor->mode != MODE_SERVING)
        return fail(err, -EBUSY, "the server is shutting down");
    if (template_use(supervisor, spec, &template, err) < 0)
        return err->code;

    struct sandbox *sandbox = pool_take(supervisor, template, spec) ?: roster_new(supervisor, spec);
    sandbox->creator = take_fd(&call->connection);
    sandbox->asked_at = clock_now_ms();
    sandbox->timeout_ms = call->request.timeout_ms;
    if (sandbox->record.phase == PHASE_POOLED)
        sandbox_hand_out(supervisor, sandbox);
    else
        sandboxes_start_workers(supervisor);
    return 0;
}

static int handle_set_timeout(struct supervisor *supervisor, struct call *call, struct error *err)
{
    if (call->sandbox->record.status.frozen)
        return fail(err, -ESRCH, "the sandbox is frozen");
    call->sandbox->record.deadline = deadline_in(call->request.timeout_ms);
    loop_wake_by(supervisor, call->sandbox->record.deadline);
    return roster_save(supervisor, call->sandbox, err);
}

static int handle_freeze(struct supervisor *supervisor, struct call *call, struct error *err)
{
    return sandbox_freeze(supervisor, call->sandbox, err);
}

static int handle_freeze_at_deadline(struct supervisor *supervisor, struct call *call,
                                     struct error *err)
{
    call->sandbox->record.freezes_at_deadline = call->request.enabled != 0;
    return roster_save(supervisor, call->sandbox, err);
}

static int handle_thaw(struct supervisor *supervisor, struct call *call, struct error *err)
{
    return sandbox_thaw(supervisor, call->sandbox, call->request.timeout_ms, err);
}

static int handle_kill(struct supervisor *supervisor, struct call *call, struct error *err)
{
    (void)err;
    sandbox_end(supervisor, call->sandbox, END_KILLED);
    return 0;
}

static int handle_status(struct supervisor *supervisor, struct call *call, struct error *err)
{
    (void)err;
    if (call->sandbox->record.phase == PHASE_RUNNING)
        sandbox_refresh_usage(supervisor, call->sandbox);
    call->status = call->sandbox->record.status;
    return 0;
}

static int handle_next(struct supervisor *supervisor, struct call *call, struct error *err)
{
    for (size_t i = roster_after(supervisor, call->request.id); i < supervisor->sandbox_count;
         i++) {
        call->sandbox = supervisor->sandboxes[i];
        if (call->sandbox->record.handed_out)
            return handle_status(supervisor, call, err);
    }
    return fail(err, -ESRCH, "no more sandboxes");
}

static int handle_await_end(struct supervisor *supervisor, struct call *call, struct error *err)
{
    (void)err;
    close_fd(&supervisor->end_waiter);
    supervisor->end_waiter = take_fd(&call->connection);
    sandboxes_report_freeze(supervisor);
    sandboxes_report_end(supervisor);
    return 0;
}

static int handle_forget(struct supervisor *supervisor, struct call *call, struct error *err)
{
    if (call->sandbox->record.phase != PHASE_ERASED)
        return fail(err, -EBUSY, "the sandbox has not been erased yet");
    roster_remove(supervisor, call->sandbox);
    return 0;
}

static int handle_socket(struct supervisor *supervisor, struct call *call, struct error *err)
{
    (void)supervisor;
    return network_open_socket(call->sandbox->guest.fd, call->request.family, &call->fds[0], err);
}

static int handle_network(struct supervisor *supervisor, struct call *call, struct error *err)
{
    (void)supervisor;
    if (call->sandbox->listeners[0] < 0)
        return fail(err, -ENETDOWN, "the sandbox has no network");

    for (size_t i = 0; i < NETWORK_FDS_MAX && call->sandbox->listeners[i] >= 0; i++)
        if ((call->fds[i] = fcntl(call->sandbox->listeners[i], F_DUPFD_CLOEXEC, 0)) < 0)
            return fail_errno(err, "copy a listener");
    return 0;
}

static int handle_tls_files(struct supervisor *supervisor, struct call *call, struct error *err)
{
    const char *paths[] = {supervisor->settings->tls_cert, supervisor->settings->tls_key};

    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        if (!paths[i])
            return fail(err, -ENOENT, "the server was started without TLS");
        if ((call->fds[i] = open(paths[i], O_RDONLY | O_NONBLOCK | O_CLOEXEC)) < 0)
            return fail_errno(err, "open %s", paths[i]);
    }
    return 0;
}

static int handle_changes(struct supervisor *supervisor, struct call *call, struct error *err)
{
    (void)supervisor;
    call->fds[0] = fcntl(call->sandbox->changes, F_DUPFD_CLOEXEC, 0);
    return call->fds[0] < 0 ? fail(err, -ENODATA, "the changed files are not known") : 0;
}

static int start_errand(const struct supervisor *supervisor, struct call *call, errand_work *work,
                        struct error *err)
{
    struct errand errand = {work, &call->request, call->sandbox,
                            call->sandbox ? call->sandbox->guest.fd : call->input};
    return worker_start_errand(supervisor, &errand, &call->connection, err);
}

static int handle_collect(struct supervisor *supervisor, struct call *call, struct error *err)
{
    templates_discard_removed(supervisor);
    return start_errand(supervisor, call, layer_errand_run, err);
}

static int handle_template_remove(struct supervisor *supervisor, struct call *call,
                                  struct error *err)
{
    template_forget(supervisor, call->request.spec.template_name);
    return stack_remove(supervisor->site.instance, call->request.spec.template_name, err);
}

static int handle_template_trust(struct supervisor *supervisor, struct call *call,
                                 struct error *err)
{
    const struct supervisor_request *request = &call->request;

    template_forget(supervisor, request->spec.template_name);
    return stack_trust(supervisor->site.instance, request->spec.template_name,
                       request->layer.trusted ? request->path : NULL, err);
}

static int handle_save(struct supervisor *supervisor, struct call *call, struct error *err)
{
    return saver_start(supervisor, call->sandbox, &call->request.saved, &call->connection, err);
}

static int handle_discard(struct supervisor *supervisor, struct call *call, struct error *err)
{
    (void)err;
    saver_discard(supervisor, call->sandbox, &call->connection);
    return 0;
}

static int handle_restore(struct supervisor *supervisor, struct call *call, struct error *err)
{
    return saver_restore(supervisor, &call->request, &call->connection, err);
}

static int handle_room(struct supervisor *supervisor, struct call *call, struct error *err)
{
    (void)err;
    call->room = capacity_room(supervisor);
    return 0;
}

static int handle_fence(struct supervisor *supervisor, struct call *call, struct error *err)
{
    return fence_set(supervisor, call->request.fence, err);
}

static int handle_bake(struct supervisor *supervisor, struct call *call, struct error *err)
{
    return vms_bake_ahead(supervisor, &call->request.spec, err);
}

static int handle_expect_vms(struct supervisor *supervisor, struct call *call, struct error *err)
{
    (void)call, (void)err;
    vms_expect(supervisor);
    return 0;
}

static int handle_stop(struct supervisor *supervisor, struct call *call, struct error *err)
{
    if (supervisor->stop_waiter >= 0)
        return fail(err, -EALREADY, "the server is being stopped already");
    if (!call->request.enabled && sandboxes_refuse_if_frozen(supervisor, err) < 0)
        return err->code;

    supervisor->stop_waiter = take_fd(&call->connection);
    supervisor->mode = MODE_STOPPING;
    loop_wake_by(supervisor, 0);
    return 0;
}

static const struct {
    unsigned callers;
    enum subject subject;
    int (*handle)(struct supervisor *supervisor, struct call *call, struct error *err);
    errand_work *errand; /* in place of `handle`, for what can block */
} handlers[REQUEST_KIND_COUNT] = {
    [REQUEST_CREATE] = {FROM_GATEWAY, ABOUT_NOTHING, handle_create},
    [REQUEST_SET_TIMEOUT] = {FROM_GATEWAY, ABOUT_RUNNING, handle_set_timeout},
    [REQUEST_FREEZE] = {FROM_GATEWAY, ABOUT_RUNNING, handle_freeze},
    [REQUEST_FREEZE_AT_DEADLINE] = {FROM_GATEWAY, ABOUT_RUNNING, handle_freeze_at_deadline},
    [REQUEST_THAW] = {FROM_GATEWAY, ABOUT_RUNNING, handle_thaw},
    [REQUEST_KILL] = {FROM_GATEWAY, ABOUT_RUNNING, handle_kill},
    [REQUEST_STATUS] = {FROM_GATEWAY | FROM_EGRESS, ABOUT_ANY, handle_status},
    [REQUEST_NEXT] = {FROM_GATEWAY | FROM_EGRESS, ABOUT_NOTHING, handle_next},
    [REQUEST_AWAIT_END] = {FROM_GATEWAY, ABOUT_NOTHING, handle_await_end},
    [REQUEST_FORGET] = {FROM_GATEWAY, ABOUT_ANY, handle_forget},
    [REQUEST_SOCKET] = {FROM_GATEWAY, ABOUT_RUNNING, handle_socket},
    [REQUEST_NETWORK] = {FROM_EGRESS, ABOUT_RUNNING, handle_network},
    [REQUEST_TLS_FILES] = {FROM_GATEWAY, ABOUT_NOTHING, handle_tls_files},
    [REQUEST_STOP] = {FROM_ROOT, ABOUT_NOTHING, handle_stop},
    [REQUEST_CHANGES] = {FROM_GATEWAY, ABOUT_ANY, handle_changes},
    [REQUEST_READ_ONLY] = {FROM_GATEWAY, ABOUT_RUNNING, .errand = workspace_errand_run},
    [REQUEST_WORKSPACE_CREATE] = {FROM_GATEWAY, ABOUT_NOTHING, .errand = workspace_errand_run},
    [REQUEST_WORKSPACE_MOUNT] = {FROM_GATEWAY, ABOUT_RUNNING, .errand = workspace_errand_run},
    [REQUEST_WORKSPACE_GROW] = {FROM_GATEWAY, ABOUT_NOTHING, .errand = workspace_errand_run},
    [REQUEST_WORKSPACE_COPY] = {FROM_GATEWAY, ABOUT_NOTHING, .errand = workspace_errand_run},
    [REQUEST_WORKSPACE_DELETE] = {FROM_GATEWAY, ABOUT_NOTHING, .errand = workspace_errand_run},
    [REQUEST_LAYER_UNPACK] = {FROM_GATEWAY, ABOUT_NOTHING, .errand = layer_errand_run},
    [REQUEST_LAYER_CAPTURE] = {FROM_GATEWAY, ABOUT_RUNNING, .errand = layer_errand_run},
    [REQUEST_LAYER_FIND] = {FROM_GATEWAY, ABOUT_NOTHING, .errand = layer_errand_run},
    [REQUEST_LAYERS_COLLECT] = {FROM_GATEWAY, ABOUT_NOTHING, handle_collect},
    [REQUEST_TEMPLATE_DEFINE] = {FROM_GATEWAY, ABOUT_NOTHING, .errand = layer_errand_run},
    [REQUEST_TEMPLATE_REMOVE] = {FROM_GATEWAY, ABOUT_NOTHING, handle_template_remove},
    [REQUEST_TEMPLATE_PIN] = {FROM_GATEWAY, ABOUT_NOTHING, .errand = layer_errand_run},
    [REQUEST_TEMPLATE_TRUST] = {FROM_ROOT, ABOUT_NOTHING, handle_template_trust},
    [REQUEST_ROOM] = {FROM_GATEWAY, ABOUT_NOTHING, handle_room},
    [REQUEST_FENCE] = {FROM_GATEWAY, ABOUT_NOTHING, handle_fence},
    [REQUEST_BAKE] = {FROM_GATEWAY, ABOUT_NOTHING, handle_bake},
    [REQUEST_EXPECT_VMS] = {FROM_GATEWAY, ABOUT_NOTHING, handle_expect_vms},
    [REQUEST_SAVE] = {FROM_GATEWAY, ABOUT_RUNNING, handle_save},
    [REQUEST_DISCARD] = {FROM_GATEWAY, ABOUT_RUNNING, handle_discard},
    [REQUEST_RESTORE] = {FROM_GATEWAY, ABOUT_NOTHING, handle_restore},
    [REQUEST_SAVED_DELETE] = {FROM_GATEWAY, ABOUT_NOTHING, .errand = saved_errand_run},
    [REQUEST_WORKSPACE_EXPORT] = {FROM_GATEWAY, ABOUT_NOTHING, .errand = transfer_errand_run},
    [REQUEST_WORKSPACE_IMPORT] = {FROM_GATEWAY, ABOUT_NOTHING, .errand = transfer_errand_run},
    [REQUEST_WORKSPACE_WITHDRAW] = {FROM_GATEWAY, ABOUT_NOTHING, .errand = transfer_errand_run},
    [REQUEST_SAVED_EXPORT] = {FROM_GATEWAY, ABOUT_NOTHING, .errand = transfer_errand_run},
    [REQUEST_SAVED_IMPORT] = {FROM_GATEWAY, ABOUT_NOTHING, .errand = transfer_errand_run},
    [REQUEST_ROOT_OUTLINE] = {FROM_GATEWAY, ABOUT_NOTHING, .errand = transfer_errand_run},
    [REQUEST_ROOT_EXPORT] = {FROM_GATEWAY, ABOUT_NOTHING, .errand = transfer_errand_run},
    [REQUEST_SAVED_NEXT] = {FROM_GATEWAY, ABOUT_NOTHING, .errand = saved_errand_run},
};

int request_handle(struct supervisor *supervisor, struct call *call, unsigned caller,
                   struct error *err)
{
    const uint32_t kind = call->request.kind;
    const enum subject subject = handlers[kind].subject;

    if (!(handlers[kind].callers & caller))
        return fail(err, -EPERM, "this process may not make that request");
    if (subject != ABOUT_NOTHING) {
        call->sandbox = roster_find(supervisor, call->request.id);
        if (!call->sandbox || !call->sandbox->record.handed_out ||
            (subject == ABOUT_RUNNING && call->sandbox->record.phase != PHASE_RUNNING))
            return fail(err, -ESRCH, "no such sandbox");
    }
    return handlers[kind].errand ? start_errand(supervisor, call, handlers[kind].errand, err)
                                 : handlers[kind].handle(supervisor, call, err);
}
