#include "supervisor_client/transfer.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "supervisor_client/call.h"

struct question {
    struct call call;
    struct root_source about;
    const char *digest; /* a layer's id, or a voucher */
    int *ret_fd;        /* each of these may be NULL */
    char *ret_stamp, *ret_voucher;
};

static int ask(const struct instance *instance, struct question question, struct error *err)
{
    struct supervisor_request *request = &question.call.request;
    struct supervisor_reply reply;
    _auto_close_ int fd = -1;

    if (!slice_copy(slice_of(question.about.saved_id), request->saved.id, SAVED_ID_SIZE) ||
        !slice_copy(slice_of(question.about.template_name), request->spec.template_name,
                    TEMPLATE_NAME_SIZE) ||
        !slice_copy(slice_of(question.digest), request->layer.id, LAYER_ID_SIZE))
        return fail(err, -EINVAL, "a name in the request is too long");
    request->spec.isolation = question.about.isolation;
    request->enabled = question.ret_voucher != NULL;
    question.call.patience_ms = COPY_TIMEOUT_MS;
    question.call.ret_reply = &reply;
    question.call.ret_fds = &fd;
    question.call.fd_count = 1;
    if (supervisor_call(instance, question.call, err) < 0)
        return err->code;

    if (question.ret_stamp)
        memcpy(question.ret_stamp, reply.pin, TRANSFER_STAMP_SIZE);
    if (question.ret_voucher)
        memcpy(question.ret_voucher, reply.layer.id, VOUCHER_SIZE);
    if (question.ret_fd)
        *question.ret_fd = take_fd(&fd);
    return 0;
}

int supervisor_workspace_export(const struct instance *instance, const char *id, const char *stamp,
                                struct workspace_export *ret_export, struct error *err)
{
    const struct question question = {
        {REQUEST_WORKSPACE_EXPORT, .workspace = id, .path = stamp},
        .ret_fd = &ret_export->fd,
        .ret_stamp = ret_export->stamp,
        .ret_voucher = ret_export->voucher,
    };

    if (ask(instance, question, err) < 0)
        return err->code;
    ret_export->is_mounted = *ret_export->stamp == STAMP_OF_MOUNTED;
    return 0;
}

int supervisor_workspace_import(const struct instance *instance, const char *id, int fd,
                                const char *voucher, char ret_stamp[static TRANSFER_STAMP_SIZE],
                                struct error *err)
{
    const struct call call = {REQUEST_WORKSPACE_IMPORT, .workspace = id, .input = &fd};
    return ask(instance, (struct question){call, .digest = voucher, .ret_stamp = ret_stamp}, err);
}

int supervisor_workspace_withdraw(const struct instance *instance, const char *id,
                                  const char *stamp, struct error *err)
{
    const struct call call = {REQUEST_WORKSPACE_WITHDRAW, .workspace = id, .path = stamp};
    return ask(instance, (struct question){call}, err);
}

int supervisor_state_export(const struct instance *instance, const char *saved_id, int *ret_fd,
                            char *ret_voucher, struct error *err)
{
    return ask(instance,
               (struct question){{REQUEST_SAVED_EXPORT},
                                 {.saved_id = saved_id},
                                 .ret_fd = ret_fd,
                                 .ret_voucher = ret_voucher},
               err);
}

int supervisor_state_import(const struct instance *instance, const char *saved_id,
                            const char *template_name, int fd, const char *voucher,
                            struct error *err)
{
    const struct call call = {REQUEST_SAVED_IMPORT, .input = &fd};
    return ask(instance, (struct question){call, {template_name, saved_id}, voucher}, err);
}

int supervisor_root_outline(const struct instance *instance, const struct root_source *source,
                            struct root_outline *ret_outline, struct error *err)
{
    _auto_close_ int fd = -1;

    if (ask(instance, (struct question){{REQUEST_ROOT_OUTLINE}, *source, .ret_fd = &fd}, err) < 0)
        return err->code;
    if (pread(fd, ret_outline, sizeof *ret_outline, 0) != sizeof *ret_outline)
        return fail(err, -EIO, "the outline of the template cannot be read");
    return 0;
}

int supervisor_root_export(const struct instance *instance, const struct root_source *source,
                           const char *layer_id, int *ret_fd, struct error *err)
{
    return ask(instance, (struct question){{REQUEST_ROOT_EXPORT}, *source, layer_id, ret_fd}, err);
}
