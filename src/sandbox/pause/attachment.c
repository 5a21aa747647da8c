#include <sys/socket.h>

#include "sandbox/pause/state.h"

int sandbox_attach(const struct sandbox *sandbox, int fd, struct attachment *attachment,
                   struct error *err)
{
    struct live *live = live_of(sandbox);
    WITH_LOCK(&live->lock);

    if (sandbox_is_paused(sandbox))
        return fail_sandbox_paused(err, sandbox->id);
    live->is_resting = false;
    attachment->sandbox = sandbox;
    attachment->fd = fd;
    LIST_INSERT_HEAD(&live->attachments, attachment, link);
    return 0;
}

void sandbox_detach(struct attachment *attachment)
{
    if (!attachment->sandbox)
        return;

    WITH_LOCK(&live_of(attachment->sandbox)->lock);
    LIST_REMOVE(attachment, link);
    attachment->sandbox = NULL;
}

/* What the sandbox has sent already can still be read. */
void attachments_cut(struct live *live)
{
    struct attachment *attachment;
    WITH_LOCK(&live->lock);

    LIST_FOREACH (attachment, &live->attachments, link) {
        attachment->was_cut = true;
        shutdown(attachment->fd, SHUT_RDWR);
    }
}
