#include "contract/vm_call.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/unix.h"

/* The VM chose these bytes, and callers give some codes a meaning of their own. */
static int distrust(struct error *answer)
{
    const int code = answer->code;

    if (code == 0)
        return 0;
    return fail_as_reported(answer, code == -EINVAL || code == -ECONNREFUSED ? code : -EIO, answer);
}

int vm_call_await_answer(int fd, int64_t deadline, struct error *err)
{
    for (size_t have = 0; have < sizeof *err;) {
        if (fd_wait(fd, POLLIN, deadline) < 0)
            return fail(err, -ETIMEDOUT, "the VM did not answer in time");
        ssize_t count = read(fd, (char *)err + have, sizeof *err - have);
        if (count <= 0)
            return fail(err, -ESRCH, "the VM has ended");
        have += (size_t)count;
    }
    return distrust(err);
}

int vm_call(const struct instance *instance, const char *id, const struct vm_call *call,
            int64_t deadline, int *ret_fd, struct error *err)
{
    _auto_free_ char *path = instance_monitor_socket(instance, id);
    _auto_close_ int fd = unix_connect(path, SOCK_STREAM | SOCK_NONBLOCK);

    if (fd == -EAGAIN)
        return fail(err, fd, "the VM has too many calls waiting");
    if (fd < 0 || unix_send(fd, call, sizeof *call, NULL, 0) < 0)
        return fail(err, -ESRCH, "the VM has ended");
    if (vm_call_await_answer(fd, deadline, err) < 0)
        return err->code;
    if (ret_fd)
        *ret_fd = take_fd(&fd);
    return 0;
}
