#include "sandbox/boot.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "http/client.h"

#define GUEST_START_MS 30000
#define GUEST_REVISE_MS 10000

static int send_init(struct sandboxes *all, const struct sandbox *sandbox, const struct boot *boot,
                     json_t *message, int64_t deadline, struct error *err)
{
    const struct http_field fields[] = {
        {SLICE("E2b-Sandbox-Port"), SLICE("49983")},
        {SLICE("Content-Type"), SLICE("application/json")},
    };
    _auto_buffer_ struct buffer reply = BUFFER(4 * KIB);
    int fd = -1;

    int r = sandbox_connect_guest(all, sandbox, deadline, &fd, err);
    if (r < 0)
        return r;

    json_object_set(message, "envVars", boot->env_vars);
    if (boot->ca_bundle)
        json_object_set_new(message, "caBundle", json_string(boot->ca_bundle));

    _auto_stream_ struct stream stream = stream_of(fd);
    _auto_free_ char *text = json_to_text(message);
    const struct http_request request = {
        .method = "POST",
        .target = "/init",
        .fields = fields,
        .field_count = ARRAY_SIZE(fields),
        .body = slice_of(text),
    };
    int status = http_call(&stream, &request, &reply, deadline, err);
    explicit_bzero(text, request.body.len);
    if (status >= 0 && status != 204)
        return fail(err, -EIO, "its guest answered %d: %s", status, buffer_text(&reply));
    return status < 0 ? status : 0;
}

int guest_boot(struct sandboxes *all, const struct sandbox *sandbox, const struct boot *boot,
               struct error *err)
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
    return send_init(all, sandbox, boot, message, deadline_in(GUEST_START_MS), err);
}

int guest_revise(struct sandboxes *all, const struct sandbox *sandbox, const struct boot *boot,
                 struct error *err)
{
    _auto_json_ json_t *message = json_object();

    if (json_object_size(boot->env_vars) == 0 && !boot->ca_bundle)
        return 0;
    return send_init(all, sandbox, boot, message, deadline_in(GUEST_REVISE_MS), err);
}
