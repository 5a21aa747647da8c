#include "supervisor/transfer_client.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "supervisor/call.h"

/* `ret_fd` and `ret_stamp` may be NULL. */
static int ask(const struct instance *instance, struct call call, const struct root_source *about,
               int *ret_fd, char *ret_stamp, struct error *err)
{
    struct supervisor_reply reply;
    _auto_close_ int fd = -1;

    if (about &&
        (!slice_copy(slice_of(about->saved_id), call.request.saved.id, SAVED_ID_SIZE) ||
         !slice_copy(slice_of(about->template_name), call.request.spec.template_name,
                     TEMPLATE_NAME_SIZE)))
        return fail(err, -EINVAL, "the name of the saved state or the template is too long");
    call.patience_ms = COPY_TIMEOUT_MS;
    call.ret_reply = &reply;
    call.ret_fds = &fd;
    call.fd_count = 1;
    if (supervisor_call(instance, call, err) < 0)
        return err->code;

    if (ret_stamp)
        memcpy(ret_stamp, reply.pin, TRANSFER_STAMP_SIZE);
    if (ret_fd)
        *ret_fd = take_fd(&fd);
    return 0;
}

int supervisor_workspace_export(const struct instance *instance, const char *id, const char *stamp,
                                struct workspace_export *ret_export, struct error *err)
{
    struct call call = {REQUEST_WORKSPACE_EXPORT, .workspace = id, .path = stamp};

    if (ask(instance, call, NULL, &ret_export->fd, ret_export->stamp, err) < 0)
        return err->code;
    ret_export->is_mounted = *ret_export->stamp == STAMP_OF_MOUNTED;
    return 0;
}

int supervisor_workspace_import(const struct instance *instance, const char *id, int fd,
                                char ret_stamp[static TRANSFER_STAMP_SIZE], struct error *err)
{
    struct call call = {REQUEST_WORKSPACE_IMPORT, .workspace = id, .input = &fd};
    return ask(instance, call, NULL, NULL, ret_stamp, err);
}

int supervisor_workspace_withdraw(const struct instance *instance, const char *id,
                                  const char *stamp, struct error *err)
{
    struct call call = {REQUEST_WORKSPACE_WITHDRAW, .workspace = id, .path = stamp};
    return ask(instance, call, NULL, NULL, NULL, err);
}

int supervisor_state_export(const struct instance *instance, const char *saved_id, int *ret_fd,
                            struct error *err)
{
    const struct root_source about = {.saved_id = saved_id};
    return ask(instance, (struct call){REQUEST_SAVED_EXPORT}, &about, ret_fd, NULL, err);
}

int supervisor_state_import(const struct instance *instance, const char *saved_id,
                            const char *template_name, int fd, struct error *err)
{
    const struct root_source about = {template_name, saved_id};
    return ask(instance, (struct call){REQUEST_SAVED_IMPORT, .input = &fd}, &about, NULL, NULL, err);
}

int supervisor_root_outline(const struct instance *instance, const struct root_source *source,
                            struct root_outline *ret_outline, struct error *err)
{
    _auto_close_ int fd = -1;

    if (ask(instance, (struct call){REQUEST_ROOT_OUTLINE}, source, &fd, NULL, err) < 0)
        return err->code;
    if (pread(fd, ret_outline, sizeof *ret_outline, 0) != sizeof *ret_outline)
        return fail(err, -EIO, "the outline of the template cannot be read");
    return 0;
}

int supervisor_root_export(const struct instance *instance, const struct root_source *source,
                           const char *layer_id, int *ret_fd, struct error *err)
{
    struct call call = {REQUEST_ROOT_EXPORT};

    slice_copy(slice_of(layer_id), call.request.layer.id, LAYER_ID_SIZE);
    return ask(instance, call, source, ret_fd, NULL, err);
}
