#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/json.h"
#include "vm/monitor/qemu.h"

#define PATIENCE_MS 600000 /* it may be writing gigabytes */
#define READ_SIZE (4 * KIB)

static int next_message(struct qemu *qemu, json_t **ret_message, struct error *err)
{
    struct slice rest, line;

    while (rest = buffer_slice(&qemu->replies), !slice_take_until(&rest, '\n', &line)) {
        char *room = buffer_reserve(&qemu->replies, READ_SIZE);
        if (!room || fd_wait(qemu->control, POLLIN, deadline_in(PATIENCE_MS)) < 0)
            return fail(err, -EIO, "QEMU does not answer");
        ssize_t count = read(qemu->control, room, READ_SIZE);
        if (count <= 0)
            return fail(err, -EPIPE, "QEMU has exited");
        buffer_commit(&qemu->replies, (size_t)count);
    }
    int r = json_parse_object(line, ret_message, err);
    buffer_consume(&qemu->replies, line.len + 1);
    return r;
}

/* A migration has ended only when an event says so. */
static int execute(struct qemu *qemu, const char *name, const char *arguments, bool migrates,
                   struct error *err)
{
    _auto_free_ char *command = xasprintf("{'execute':'%s','arguments':{%s}}\n", name, arguments);

    if (fd_write_all(qemu->control, slice_of(command), deadline_in(PATIENCE_MS)) < 0)
        return fail(err, -EPIPE, "QEMU has exited");
    for (bool answered = false; !answered || migrates;) {
        _auto_json_ json_t *message = NULL;
        if (next_message(qemu, &message, err) < 0)
            return err->code;

        struct slice refusal = json_slice(json_field(json_field(message, "error"), "desc"));
        struct slice status = json_slice(json_field(json_field(message, "data"), "status"));
        if (refusal.len > 0 || slice_is(status, "failed"))
            return fail(err, -EIO, "QEMU failed at %s: %.*s", name, SLICE_ARG(refusal));
        answered |= json_field(message, "return") != NULL;
        migrates &= !slice_is(status, "completed");
    }
    return 0;
}

static int negotiate(struct qemu *qemu, struct error *err)
{
    if (qemu->negotiated)
        return 0;
    qemu->negotiated = true;
    return execute(qemu, "qmp_capabilities", "", false, err)
               ?: execute(qemu, "migrate-set-capabilities",
                          "'capabilities':[{'capability':'events','state':true},"
                          "{'capability':'x-ignore-shared','state':true}]",
                          false, err);
}

int qemu_save(struct qemu *qemu, const char *path, struct error *err)
{
    _auto_free_ char *target = xasprintf("'uri':'file:%s'", path);

    return negotiate(qemu, err) ?: execute(qemu, "stop", "", false, err)
               ?: execute(qemu, "migrate-set-parameters", "'max-bandwidth':0", false, err)
               ?: execute(qemu, "migrate", target, true, err);
}

int qemu_load(struct qemu *qemu, const char *path, struct error *err)
{
    _auto_free_ char *source = xasprintf("'uri':'file:%s'", path);
    return negotiate(qemu, err) ?: execute(qemu, "migrate-incoming", source, true, err);
}

int qemu_continue(struct qemu *qemu, struct error *err)
{
    return negotiate(qemu, err) ?: execute(qemu, "cont", "", false, err);
}
