#include "daemon/files/watchers.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/queue.h>

#include "base/fd.h"
#include "base/json.h"
#include "base/random.h"
#include "base/thread.h"

#define QUEUE_MAX (4 * MIB)
#define ALL_QUEUES_MAX (16 * MIB)
/* As much as the kernel queues, yet a bound when events keep coming. */
#define CATCH_UP_READS 128

struct watcher {
    LIST_ENTRY(watcher) link;
    char id[WATCHER_ID_SIZE];
    struct watch *watch; /* NULL once it has failed */
    struct error failure;
    struct buffer queue;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, watcher) watchers;
static size_t watcher_count, queued;
static int epoll_fd = -1;

static int enqueue(const json_t *event, void *context, struct error *err)
{
    struct buffer *queue = context;
    _auto_free_ char *text = json_to_text(event);
    size_t before = queue->len;

    if (queued > ALL_QUEUES_MAX || !buffer_printf(queue, "%s%s", before > 0 ? "," : "", text))
        return fail(err, -ENOBUFS, "the watcher's queue overflowed, and events were lost");
    queued += queue->len - before;
    return 0;
}

static void stop_watching(struct watcher *watcher)
{
    if (watcher->watch)
        epoll_ctl(epoll_fd, EPOLL_CTL_DEL, watch_fd(watcher->watch), NULL);
    watch_free(&watcher->watch);
}

static void catch_up(struct watcher *watcher)
{
    for (int i = 0; watcher->watch && i < CATCH_UP_READS; i++) {
        int r = watch_read(watcher->watch, enqueue, &watcher->queue, &watcher->failure);
        if (r < 0)
            stop_watching(watcher);
        if (r <= 0)
            break;
    }
}

/* A recursive watch must follow new directories as they appear, not when a client next asks. */
static void *keep_up(void *unused)
{
    struct epoll_event ready;
    struct watcher *watcher;

    while (epoll_wait(epoll_fd, &ready, 1, -1) >= 0 || errno == EINTR) {
        WITH_LOCK(&lock);
        LIST_FOREACH (watcher, &watchers, link)
            if (watcher == ready.data.ptr)
                catch_up(watcher);
    }
    return unused;
}

static int start_thread_once(struct error *err)
{
    if (epoll_fd >= 0)
        return 0;
    epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    int r = epoll_fd < 0 ? -errno : thread_start(keep_up, NULL, NULL);
    if (r >= 0)
        return 0;

    close_fd(&epoll_fd);
    return fail_code(err, r, "start watching");
}

int watchers_add(struct watch *watch, char id[static WATCHER_ID_SIZE], struct error *err)
{
    _auto_watch_ struct watch *owned = watch;
    _auto_free_ struct watcher *watcher = xcalloc(1, sizeof *watcher);
    struct epoll_event interest = {.events = EPOLLIN, .data.ptr = watcher};

    WITH_LOCK(&lock);
    if (watcher_count >= WATCHES_MAX)
        return fail(err, -ENOBUFS, "the sandbox already has %d watchers", WATCHES_MAX);
    if (start_thread_once(err) < 0)
        return err->code;
    if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, watch_fd(watch), &interest) < 0)
        return fail_errno(err, "start watching");

    random_text(id, WATCHER_ID_SIZE, RANDOM_ALPHANUMERIC);
    memcpy(watcher->id, id, WATCHER_ID_SIZE);
    watcher->watch = take_ptr(&owned);
    watcher->queue = BUFFER(QUEUE_MAX);
    LIST_INSERT_HEAD(&watchers, watcher, link);
    watcher_count++;
    watcher = NULL; /* the list's now */
    return 0;
}

static struct watcher *find(const char *id, struct error *err)
{
    struct watcher *watcher;

    LIST_FOREACH (watcher, &watchers, link)
        if (strcmp(watcher->id, id) == 0)
            return watcher;
    fail(err, -ENOENT, "watcher with id %s not found", id);
    return NULL;
}

static void empty_queue(struct watcher *watcher)
{
    queued -= watcher->queue.len;
    buffer_free(&watcher->queue);
}

int watchers_drain(const char *id, struct buffer *out, struct error *err)
{
    WITH_LOCK(&lock);
    struct watcher *watcher = find(id, err);
    if (!watcher)
        return err->code;

    /* The client has seen its change succeed, and expects the event now. */
    catch_up(watcher);
    if (!watcher->watch && watcher->queue.len == 0)
        return fail(err, -ENOBUFS, "%s", watcher->failure.message);
    buffer_append(out, buffer_slice(&watcher->queue));
    empty_queue(watcher);
    return 0;
}

int watchers_remove(const char *id, struct error *err)
{
    WITH_LOCK(&lock);
    struct watcher *watcher = find(id, err);
    if (!watcher)
        return err->code;

    LIST_REMOVE(watcher, link);
    watcher_count--;
    stop_watching(watcher);
    empty_queue(watcher);
    free(watcher);
    return 0;
}
