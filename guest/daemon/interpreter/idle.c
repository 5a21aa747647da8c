#include "daemon/interpreter/idle.h"

#include <sys/epoll.h>

#include "base/thread.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, kernel) kernels;
static int epoll_fd = -1;

/* Events name no kernel, because it might be gone by the time that the lock is ours. */
static void *discard_forever(void *unused)
{
    for (;;) {
        struct epoll_event event;
        struct kernel *kernel;

        epoll_wait(epoll_fd, &event, 1, -1);
        WITH_LOCK(&lock);
        LIST_FOREACH (kernel, &kernels, idle_link)
            kernel_discard(kernel);
    }
    return unused;
}

int idle_start(struct error *err)
{
    epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (epoll_fd < 0)
        return fail_errno(err, "make an epoll instance");
    int r = thread_start(discard_forever, NULL, NULL);
    return r < 0 ? fail_code(err, r, "start a thread") : 0;
}

static void control(const struct kernel *kernel, int operation)
{
    /* By edge, so that a channel which has ended wakes the thread only once. */
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};

    for (enum channel channel = 0; channel < CHANNEL_COUNT; channel++)
        epoll_ctl(epoll_fd, operation, kernel->fds[channel], &event);
}

void idle_watch(struct kernel *kernel)
{
    if (!kernel)
        return;
    WITH_LOCK(&lock);
    LIST_INSERT_HEAD(&kernels, kernel, idle_link);
    control(kernel, EPOLL_CTL_ADD);
}

void idle_unwatch(struct kernel *kernel)
{
    if (!kernel)
        return;
    WITH_LOCK(&lock);
    LIST_REMOVE(kernel, idle_link);
    control(kernel, EPOLL_CTL_DEL);
}
