#include "sandbox/network/channel.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/thread.h"
#include "base/unix.h"

#define RECONNECT_MS 20
#define RESYNCHRONIZE_MS 1000

struct channel_call {
    struct channel_call *next;
    int64_t serial;
    bool finished;
    json_t *reply;
};

void channel_send(struct channel *channel, json_t *message)
{
    if (channel->fd >= 0 && link_send(channel->fd, message, deadline_in(LINK_TIMEOUT_MS)) < 0)
        shutdown(channel->fd, SHUT_RDWR);
    json_decref(message);
}

int channel_call(struct channel *channel, json_t *message, json_t **ret_reply, struct error *err)
{
    struct channel_call call = {channel->calls, ++channel->last_serial, channel->fd < 0};
    int64_t deadline = deadline_in(LINK_TIMEOUT_MS);

    json_object_set_new(message, "serial", json_integer(call.serial));
    channel_send(channel, message);

    channel->calls = &call;
    while (!call.finished && condition_wait(&channel->changed, &channel->lock, deadline))
        continue;
    struct channel_call **link = &channel->calls;
    while (*link != &call)
        link = &(*link)->next;
    *link = call.next;

    if (!call.reply)
        return fail(err, call.finished ? -ENOTCONN : -ETIMEDOUT, "egress does not answer");
    *ret_reply = call.reply;
    return 0;
}

int channel_await(struct channel *channel, struct error *err)
{
    int64_t deadline = deadline_in(LINK_TIMEOUT_MS);

    while (channel->fd < 0)
        if (!condition_wait(&channel->changed, &channel->lock, deadline))
            return fail(err, -EBUSY, "egress is not running; try again");
    return 0;
}

static void deliver(struct channel *channel, json_t *reply)
{
    WITH_LOCK(&channel->lock);

    for (struct channel_call *call = channel->calls; call; call = call->next) {
        if (!call->finished && call->serial == json_integer_value(json_field(reply, "serial"))) {
            call->finished = true;
            call->reply = json_incref(reply);
        }
    }
    pthread_cond_broadcast(&channel->changed);
}

static int begin(struct channel *channel, int fd, const json_t *hello, struct error *err)
{
    WITH_LOCK(&channel->lock);

    free(channel->authority);
    channel->authority = slice_dup(json_slice(json_field(hello, "authority")));
    channel->fd = fd;
    pthread_cond_broadcast(&channel->changed);
    return channel->synchronize(channel->context, err);
}

static void end(struct channel *channel)
{
    WITH_LOCK(&channel->lock);

    channel->fd = -1;
    for (struct channel_call *call = channel->calls; call; call = call->next)
        call->finished = true;
    pthread_cond_broadcast(&channel->changed);
}

static int converse(struct channel *channel, int fd, struct error *err)
{
    _auto_json_ json_t *hello = link_receive(fd);
    json_t *message;

    if (!hello)
        return 0;
    int r = begin(channel, fd, hello, err);
    while (r >= 0 && (message = link_receive(fd))) {
        if (link_message_is(message, "reply"))
            deliver(channel, message);
        else
            channel->receive(channel->context, message);
        json_decref(message);
    }
    end(channel);
    return r;
}

static void *keep_connected(void *argument)
{
    struct channel *channel = argument;
    char path[PATH_MAX];
    struct error err;

    for (;;) {
        int fd = unix_connect(link_path(channel->instance, path), SOCK_SEQPACKET);
        int r = fd < 0 ? 0 : converse(channel, fd, &err);
        close_fd(&fd);
        if (r < 0)
            log_error("tell egress the network policies: %s", err.message);
        clock_sleep_ms(r < 0 ? RESYNCHRONIZE_MS : RECONNECT_MS);
    }
    return NULL;
}

int channel_start(struct channel *channel, struct error *err)
{
    pthread_mutex_init(&channel->lock, NULL);
    pthread_cond_init(&channel->changed, NULL);
    channel->fd = -1;

    int r = thread_start(keep_connected, channel, NULL);
    return r < 0 ? fail_code(err, r, "start the link to egress") : 0;
}
