/* Calls to models from inside sandboxes: see sandbox/grant.h. Nothing else is served here. */
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "api/completions.h"
#include "base/clock.h"
#include "base/encoding.h"
#include "base/fd.h"
#include "base/thread.h"
#include "base/unix.h"
#include "http/server.h"
#include "model/model.h"
#include "network/link.h"

#define CONNECTIONS_MAX 2048
#define CONNECTIONS_PER_SANDBOX_MAX 128
#define GREETING_MS 5000
#define IDLE_MS 60000
#define SHORTAGE_PAUSE_MS 100

struct door {
    const struct api_call *services;
    int listener_fd;

    pthread_mutex_t lock;
    json_t *visits; /* by a sandbox's id: its number of connections */
    size_t total;
};

struct visit {
    struct door *door;
    struct stream stream;
    char sandbox_id[SANDBOX_ID_SIZE];
};

static int route(const struct model_caller *caller, struct error *err)
{
    _auto_buffer_ struct buffer name = BUFFER(MODEL_NAME_SIZE);
    struct slice path = caller->exchange->request.head.path;
    bool is_get = http_method_is(caller->exchange, "GET");

    if (http_method_is(caller->exchange, "POST") && slice_is(path, "/v1/chat/completions"))
        return completions_serve(caller, err);
    if (is_get && slice_is(path, "/v1/models"))
        return completions_serve_models(caller, NULL, err);
    if (is_get && slice_take_prefix(&path, "/v1/models/") && percent_decode(&name, path, false))
        return completions_serve_models(caller, buffer_text(&name), err);
    return fail(err, -ENOENT, "a sandbox has only POST /v1/chat/completions and GET /v1/models");
}

static void handle(struct http_exchange *exchange, void *context)
{
    const struct visit *visit = context;
    struct model_caller caller = {visit->door->services, exchange, .is_sandbox = true};
    struct error err;

    if (grant_find(caller.services->sandboxes, visit->sandbox_id, &caller.grant, &err) < 0 ||
        route(&caller, &err) < 0)
        completions_respond_failure(exchange, &err);
    free(caller.grant.models);
}

static bool read_greeting(struct visit *visit)
{
    int64_t deadline = deadline_in(GREETING_MS);
    struct slice id;

    while (!slice_take(&visit->stream.unread, SANDBOX_ID_SIZE, &id))
        if (stream_fill(&visit->stream, deadline) <= 0)
            return false;
    id.len--;
    return slice_copy(id, visit->sandbox_id, sizeof visit->sandbox_id);
}

/* `change` is 1 or -1. False, with nothing counted, past a limit. */
static bool count_visit(const struct visit *visit, int change)
{
    struct door *door = visit->door;
    WITH_LOCK(&door->lock);
    json_int_t count = json_integer_value(json_field(door->visits, visit->sandbox_id)) + change;

    if (change > 0 && (count > CONNECTIONS_PER_SANDBOX_MAX || door->total == CONNECTIONS_MAX))
        return false;
    door->total += (size_t)change;
    if (count > 0)
        json_object_set_new(door->visits, visit->sandbox_id, json_integer(count));
    else
        json_object_del(door->visits, visit->sandbox_id);
    return true;
}

static void refuse_crowd(struct http_exchange *exchange, void *context)
{
    struct error err;

    (void)context;
    fail(&err, -EDQUOT, "a sandbox has at most %d connections to models, and all together %d",
         CONNECTIONS_PER_SANDBOX_MAX, CONNECTIONS_MAX);
    exchange->closes = true;
    completions_respond_failure(exchange, &err);
}

static void *serve_visit(void *argument)
{
    _auto_free_ struct visit *visit = argument;
    const struct http_service welcome = {handle, .context = visit, .idle_ms = IDLE_MS};
    const struct http_service crowded = {refuse_crowd, .head_ms = 1000, .idle_ms = 1000};

    if (read_greeting(visit)) {
        bool has_room = count_visit(visit, 1);

        http_serve_stream(&visit->stream, has_room ? &welcome : &crowded);
        if (has_room)
            count_visit(visit, -1);
    }
    stream_close(&visit->stream);
    return NULL;
}

static void *admit_visits(void *argument)
{
    struct door *door = argument;

    for (;;) {
        int fd = accept4(door->listener_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd < 0) {
            clock_sleep_ms(SHORTAGE_PAUSE_MS);
            continue;
        }

        struct visit *visit = xcalloc(1, sizeof *visit);
        *visit = (struct visit){door, stream_of(fd)};
        if (thread_start(serve_visit, visit, NULL) < 0) {
            stream_close(&visit->stream);
            free(visit);
        }
    }
    return NULL;
}

int sandbox_models_listen(const struct instance *instance, struct error *err)
{
    _auto_free_ char *path = grant_socket_path(instance);

    int fd = unix_listen(path, SOCK_STREAM, UID_EGRESS);
    return fd < 0 ? fail_code(err, fd, "listen on %s", path) : fd;
}

int sandbox_models_start(const struct api_call *services, int listener_fd, struct error *err)
{
    static struct door door;

    door = (struct door){services, listener_fd, PTHREAD_MUTEX_INITIALIZER, json_object()};
    int r = thread_start(admit_visits, &door, NULL);
    return r < 0 ? fail_code(err, r, "start a thread") : 0;
}
