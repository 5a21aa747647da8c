#include "sandbox/boot.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "http/client.h"
#include "sandbox/lifecycle.h"
#include "sandbox/registry.h"

#define GUEST_START_MS 30000
#define GUEST_REVISE_MS 10000
#define SPARE_MS 1000 /* long before the guest would close it as idle */

/* It saves the first request a new thread in the guest. */
static bool take_spare(struct live *live, int *ret_fd)
{
    _auto_close_ int fd = atomic_exchange(&live->spare_fd, -1);

    if (fd < 0 || clock_unix_ms() > live->sandbox.started_unix_ms + SPARE_MS ||
        fd_wait(fd, POLLIN, 0) != -ETIMEDOUT)
        return false;
    *ret_fd = take_fd(&fd);
    return true;
}

int sandbox_connect_guest(struct sandboxes *all, const struct sandbox *sandbox, int64_t deadline,
                          int *ret_fd, struct error *err)
{
    _auto_free_ char *path = instance_guest_socket(all->instance, sandbox->id);
    _auto_stream_ struct stream stream = STREAM_CLOSED;

    if (take_spare(live_of(sandbox), ret_fd))
        return 0;
    int r = stream_connect_unix(path, deadline, &stream);
    if (r == -ENOENT || r == -ECONNREFUSED)
        return fail_sandbox_gone(err, sandbox->id, END_NONE);
    if (r < 0)
        return fail_code(err, r, "connect to sandbox %s", sandbox->id);
    *ret_fd = take_fd(&stream.fd);
    return 0;
}

static int send_init(struct sandboxes *all, const struct sandbox *sandbox, const struct boot *boot,
                     json_t *message, int64_t deadline, struct stream *ret_stream,
                     struct error *err)
{
    const struct http_field fields[] = {
        {SLICE("E2b-Sandbox-Port"), SLICE("49983")},
        {SLICE("Content-Type"), SLICE("application/json")},
    };
    int fd = -1;

    int r = sandbox_connect_guest(all, sandbox, deadline, &fd, err);
    if (r < 0)
        return r;

    json_object_set(message, "envVars", boot->env_vars);
    if (boot->ca_bundle)
        json_object_set_new(message, "caBundle", json_string(boot->ca_bundle));

    *ret_stream = stream_of(fd);
    _auto_free_ char *text = json_to_text(message);
    const struct http_request request = {
        .method = "POST",
        .target = "/init",
        .fields = fields,
        .field_count = ARRAY_SIZE(fields),
        .body = slice_of(text),
    };
    r = http_write_request(ret_stream, &request, deadline, err);
    explicit_bzero(text, request.body.len);
    return r;
}

static int await_answer(struct stream *stream, int64_t deadline, struct error *err)
{
    _auto_message_ struct http_message response = {0};
    _auto_buffer_ struct buffer reply = BUFFER(4 * KIB);

    if (http_message_read_response(&response, stream, SLICE("POST"), deadline, err) < 0 ||
        http_message_read_all(&response, &reply, deadline, err) < 0)
        return err->code;
    if (response.head.status != 204)
        return fail(err, -EIO, "its guest answered %d: %s", response.head.status,
                    buffer_text(&reply));
    return 0;
}

int guest_begin_boot(struct sandboxes *all, const struct sandbox *sandbox, const struct boot *boot,
                     struct stream *ret_booting, struct error *err)
{
    const struct sandbox_spec *spec = &sandbox->spec;
    const char *built = sandbox->origin.template_id;
    _auto_json_ json_t *message = json_object();

    json_object_set_new(message, "sandboxId", json_string(sandbox->id));
    json_object_set_new(message, "templateId", json_string(*built ? built : spec->template_name));
    json_object_set_new(message, "cpuCount", json_integer(spec->size.cpu));
    json_object_set_new(message, "memoryMB", json_integer(spec->size.memory_mb));
    json_object_set(message, "templateEnv", json_field(boot->description, "env"));
    json_object_set(message, "user", json_field(boot->description, "user"));
    json_object_set(message, "workdir", json_field(boot->description, "workdir"));
    return send_init(all, sandbox, boot, message, deadline_in(GUEST_START_MS), ret_booting, err);
}

int guest_finish_boot(const struct sandbox *sandbox, struct stream *booting, struct error *err)
{
    if (await_answer(booting, deadline_in(GUEST_START_MS), err) < 0)
        return err->code;
    booting->fd = atomic_exchange(&live_of(sandbox)->spare_fd, booting->fd);
    return 0;
}

int guest_boot(struct sandboxes *all, const struct sandbox *sandbox, const struct boot *boot,
               struct error *err)
{
    _auto_stream_ struct stream booting = STREAM_CLOSED;

    return guest_begin_boot(all, sandbox, boot, &booting, err)
               ?: await_answer(&booting, deadline_in(GUEST_START_MS), err);
}

int guest_revise(struct sandboxes *all, const struct sandbox *sandbox, const struct boot *boot,
                 struct error *err)
{
    _auto_json_ json_t *message = json_object();
    _auto_stream_ struct stream stream = STREAM_CLOSED;
    int64_t deadline = deadline_in(GUEST_REVISE_MS);

    if (json_object_size(boot->env_vars) == 0 && !boot->ca_bundle)
        return 0;
    return send_init(all, sandbox, boot, message, deadline, &stream, err)
               ?: await_answer(&stream, deadline, err);
}
