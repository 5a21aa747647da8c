/* The event loop. It takes one event at a time, so a handler may free any watch. */
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "supervisor/state.h"

void watch_start(struct supervisor *supervisor, struct watch *watch, int fd,
                 void (*ready)(struct supervisor *, struct watch *), void *owner)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = watch};

    *watch = (struct watch){fd, ready, owner};
    if (epoll_ctl(supervisor->epoll, EPOLL_CTL_ADD, fd, &event) < 0) {
        /* Only the kernel's memory can run out here. A restart adopts the sandboxes. */
        log_error("watch a descriptor: %m");
        abort();
    }
}

int watch_stop(struct supervisor *supervisor, struct watch *watch)
{
    /* Closing is not enough while a worker still has its copy. */
    if (watch->fd >= 0)
        epoll_ctl(supervisor->epoll, EPOLL_CTL_DEL, watch->fd, NULL);
    return take_fd(&watch->fd);
}

void watch_close(struct supervisor *supervisor, struct watch *watch)
{
    int fd = watch_stop(supervisor, watch);
    close_fd(&fd);
}

void loop_wake_by(struct supervisor *supervisor, int64_t deadline)
{
    supervisor->wake_at = MIN(supervisor->wake_at, deadline);
}

void loop_step(struct supervisor *supervisor)
{
    struct epoll_event event;

    if (epoll_wait(supervisor->epoll, &event, 1, deadline_poll_timeout(supervisor->wake_at)) == 1) {
        struct watch *watch = event.data.ptr;
        watch->ready(supervisor, watch);
    }
}
