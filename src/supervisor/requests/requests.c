/* The requests of protocol.h. Each is allowed to named callers, and its arguments are checked
 * here again, because the caller parses what tenants send and may have been taken over. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/unix.h"
#include "supervisor/layers/stack.h"
#include "supervisor/microvm/vms.h"
#include "supervisor/namespace/network.h"

/* A handler that takes `connection` answers later by itself. */
struct call {
    int connection;
    struct supervisor_request request;
    int input; /* a descriptor that came with the request, or -1 */
    struct sandbox *sandbox;
    struct sandbox_status status;
    struct host_room room;
    int fds[NETWORK_FDS_MAX]; /* to send and close */
};

enum caller {
    FROM_ROOT = 1,
    FROM_GATEWAY = 2,
    FROM_EGRESS = 4
};
enum subject {
    ABOUT_NOTHING,
    ABOUT_ANY_SANDBOX,
    ABOUT_RUNNING_SANDBOX
};

static int send_reply(int *connection, const struct supervisor_reply *reply, const int *fds,
                      size_t fd_count)
{
    _auto_close_ int fd = take_fd(connection);
    return fd < 0 ? -ENOTCONN : unix_send(fd, reply, sizeof *reply, fds, fd_count);
}

int requests_reply(int *connection, const struct sandbox_status *status,
                   const struct error *failure)
{
    struct supervisor_reply reply = {0};

    if (status)
        reply.status = *status;
    if (failure)
        reply.error = *failure;
    return send_reply(connection, &reply, NULL, 0);
}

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

static int handle_errand(struct supervisor *supervisor, struct call *call, struct error *err)
{
    struct errand errand = {errand_run, &call->request, call->sandbox,
                            call->sandbox ? call->sandbox->guest.fd : -1};
    return worker_start_errand(supervisor, &errand, &call->connection, err);
}

static int handle_layer_errand(struct supervisor *supervisor, struct call *call, struct error *err)
{
    struct errand errand = {layer_errand_run, &call->request, call->sandbox,
                            call->sandbox ? call->sandbox->guest.fd : call->input};
    return worker_start_errand(supervisor, &errand, &call->connection, err);
}

static int handle_collect(struct supervisor *supervisor, struct call *call, struct error *err)
{
    templates_discard_removed(supervisor);
    return handle_layer_errand(supervisor, call, err);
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

static int handle_saved_errand(struct supervisor *supervisor, struct call *call, struct error *err)
{
    struct errand errand = {saved_errand_run, &call->request, .fd = -1};
    return worker_start_errand(supervisor, &errand, &call->connection, err);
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

static int handle_transfer(struct supervisor *supervisor, struct call *call, struct error *err)
{
    struct errand errand = {transfer_errand_run, &call->request, .fd = call->input};
    return worker_start_errand(supervisor, &errand, &call->connection, err);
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
    int (*handle)(struct supervisor *supervisor, struct call *call, struct error *err);
    unsigned callers;
    enum subject subject;
} handlers[REQUEST_KIND_COUNT] = {
    [REQUEST_CREATE] = {handle_create, FROM_GATEWAY, ABOUT_NOTHING},
    [REQUEST_SET_TIMEOUT] = {handle_set_timeout, FROM_GATEWAY, ABOUT_RUNNING_SANDBOX},
    [REQUEST_FREEZE] = {handle_freeze, FROM_GATEWAY, ABOUT_RUNNING_SANDBOX},
    [REQUEST_FREEZE_AT_DEADLINE] = {handle_freeze_at_deadline, FROM_GATEWAY, ABOUT_RUNNING_SANDBOX},
    [REQUEST_THAW] = {handle_thaw, FROM_GATEWAY, ABOUT_RUNNING_SANDBOX},
    [REQUEST_KILL] = {handle_kill, FROM_GATEWAY, ABOUT_RUNNING_SANDBOX},
    [REQUEST_STATUS] = {handle_status, FROM_GATEWAY | FROM_EGRESS, ABOUT_ANY_SANDBOX},
    [REQUEST_NEXT] = {handle_next, FROM_GATEWAY | FROM_EGRESS, ABOUT_NOTHING},
    [REQUEST_AWAIT_END] = {handle_await_end, FROM_GATEWAY, ABOUT_NOTHING},
    [REQUEST_FORGET] = {handle_forget, FROM_GATEWAY, ABOUT_ANY_SANDBOX},
    [REQUEST_SOCKET] = {handle_socket, FROM_GATEWAY, ABOUT_RUNNING_SANDBOX},
    [REQUEST_NETWORK] = {handle_network, FROM_EGRESS, ABOUT_RUNNING_SANDBOX},
    [REQUEST_TLS_FILES] = {handle_tls_files, FROM_GATEWAY, ABOUT_NOTHING},
    [REQUEST_STOP] = {handle_stop, FROM_ROOT, ABOUT_NOTHING},
    [REQUEST_CHANGES] = {handle_changes, FROM_GATEWAY, ABOUT_ANY_SANDBOX},
    [REQUEST_READ_ONLY] = {handle_errand, FROM_GATEWAY, ABOUT_RUNNING_SANDBOX},
    [REQUEST_WORKSPACE_CREATE] = {handle_errand, FROM_GATEWAY, ABOUT_NOTHING},
    [REQUEST_WORKSPACE_MOUNT] = {handle_errand, FROM_GATEWAY, ABOUT_RUNNING_SANDBOX},
    [REQUEST_WORKSPACE_GROW] = {handle_errand, FROM_GATEWAY, ABOUT_NOTHING},
    [REQUEST_WORKSPACE_COPY] = {handle_errand, FROM_GATEWAY, ABOUT_NOTHING},
    [REQUEST_WORKSPACE_DELETE] = {handle_errand, FROM_GATEWAY, ABOUT_NOTHING},
    [REQUEST_LAYER_UNPACK] = {handle_layer_errand, FROM_GATEWAY, ABOUT_NOTHING},
    [REQUEST_LAYER_CAPTURE] = {handle_layer_errand, FROM_GATEWAY, ABOUT_RUNNING_SANDBOX},
    [REQUEST_LAYER_FIND] = {handle_layer_errand, FROM_GATEWAY, ABOUT_NOTHING},
    [REQUEST_LAYERS_COLLECT] = {handle_collect, FROM_GATEWAY, ABOUT_NOTHING},
    [REQUEST_TEMPLATE_DEFINE] = {handle_layer_errand, FROM_GATEWAY, ABOUT_NOTHING},
    [REQUEST_TEMPLATE_REMOVE] = {handle_template_remove, FROM_GATEWAY, ABOUT_NOTHING},
    [REQUEST_TEMPLATE_PIN] = {handle_layer_errand, FROM_GATEWAY, ABOUT_NOTHING},
    [REQUEST_TEMPLATE_TRUST] = {handle_template_trust, FROM_ROOT, ABOUT_NOTHING},
    [REQUEST_ROOM] = {handle_room, FROM_GATEWAY, ABOUT_NOTHING},
    [REQUEST_FENCE] = {handle_fence, FROM_GATEWAY, ABOUT_NOTHING},
    [REQUEST_BAKE] = {handle_bake, FROM_GATEWAY, ABOUT_NOTHING},
    [REQUEST_EXPECT_VMS] = {handle_expect_vms, FROM_GATEWAY, ABOUT_NOTHING},
    [REQUEST_SAVE] = {handle_save, FROM_GATEWAY, ABOUT_RUNNING_SANDBOX},
    [REQUEST_DISCARD] = {handle_discard, FROM_GATEWAY, ABOUT_RUNNING_SANDBOX},
    [REQUEST_RESTORE] = {handle_restore, FROM_GATEWAY, ABOUT_NOTHING},
    [REQUEST_SAVED_DELETE] = {handle_saved_errand, FROM_GATEWAY, ABOUT_NOTHING},
    [REQUEST_WORKSPACE_EXPORT] = {handle_transfer, FROM_GATEWAY, ABOUT_NOTHING},
    [REQUEST_WORKSPACE_IMPORT] = {handle_transfer, FROM_GATEWAY, ABOUT_NOTHING},
    [REQUEST_WORKSPACE_WITHDRAW] = {handle_transfer, FROM_GATEWAY, ABOUT_NOTHING},
    [REQUEST_SAVED_EXPORT] = {handle_transfer, FROM_GATEWAY, ABOUT_NOTHING},
    [REQUEST_SAVED_IMPORT] = {handle_transfer, FROM_GATEWAY, ABOUT_NOTHING},
    [REQUEST_ROOT_OUTLINE] = {handle_transfer, FROM_GATEWAY, ABOUT_NOTHING},
    [REQUEST_ROOT_EXPORT] = {handle_transfer, FROM_GATEWAY, ABOUT_NOTHING},
    [REQUEST_SAVED_NEXT] = {handle_saved_errand, FROM_GATEWAY, ABOUT_NOTHING},
};

static unsigned identify_caller(int connection)
{
    struct ucred peer;
    socklen_t size = sizeof peer;

    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return 0;
    switch (peer.uid) {
    case 0:
        return FROM_ROOT;
    case UID_GATEWAY:
        return FROM_GATEWAY;
    case UID_EGRESS:
        return FROM_EGRESS;
    default:
        return 0;
    }
}

static int dispatch(struct supervisor *supervisor, struct call *call, struct error *err)
{
    struct supervisor_request *request = &call->request;

    ssize_t size = unix_receive(call->connection, request, sizeof *request, &call->input, 1);
    if (size != sizeof *request || !request_is_well_formed(request))
        return fail(err, -EBADMSG, "the request to the supervisor is malformed");
    if (!(handlers[request->kind].callers & identify_caller(call->connection)))
        return fail(err, -EPERM, "this process may not make that request");

    enum subject subject = handlers[request->kind].subject;
    if (subject != ABOUT_NOTHING) {
        call->sandbox = roster_find(supervisor, request->id);
        if (!call->sandbox || !call->sandbox->record.handed_out ||
            (subject == ABOUT_RUNNING_SANDBOX && call->sandbox->record.phase != PHASE_RUNNING))
            return fail(err, -ESRCH, "no such sandbox");
    }
    return handlers[request->kind].handle(supervisor, call, err);
}

static void on_request(struct supervisor *supervisor, struct watch *watch)
{
    struct call call = {.connection = watch_stop(supervisor, watch), .fds = {-1, -1, -1, -1}};
    struct supervisor_reply reply = {0};
    size_t fd_count = 0;

    free(watch);
    reply.error.code = dispatch(supervisor, &call, &reply.error);
    close_fd(&call.input);
    explicit_bzero(call.request.workspace.key, sizeof call.request.workspace.key);
    explicit_bzero(&call.request.saved, sizeof call.request.saved);
    reply.status = call.status;
    reply.room = call.room;
    while (fd_count < NETWORK_FDS_MAX && call.fds[fd_count] >= 0)
        fd_count++;

    send_reply(&call.connection, &reply, call.fds, reply.error.code < 0 ? 0 : fd_count);
    for (size_t i = 0; i < fd_count; i++)
        close_fd(&call.fds[i]);
}

static void on_connection(struct supervisor *supervisor, struct watch *watch)
{
    int fd = accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd >= 0)
        watch_start(supervisor, xcalloc(1, sizeof(struct watch)), fd, on_request, NULL);
    else if (errno == EMFILE || errno == ENFILE)
        clock_sleep_ms(10); /* the connection stays ready, and must not make us spin */
}

int requests_listen(struct supervisor *supervisor, struct error *err)
{
    _auto_free_ char *path = instance_supervisor_socket(supervisor->site.instance);
    _auto_close_ int fd = unix_listen(path, SOCK_SEQPACKET | SOCK_NONBLOCK, UID_GATEWAY);
    if (fd < 0)
        return fail_code(err, fd, "listen on %s", path);
    if (chown(path, UID_GATEWAY, UID_EGRESS) < 0 || chmod(path, 0660) < 0)
        return fail_errno(err, "open %s to egress", path);

    watch_start(supervisor, &supervisor->requests, take_fd(&fd), on_connection, NULL);
    return 0;
}
