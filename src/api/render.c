#include "api/render.h"

/* SDKs choose their features by it. */
#define ENVD_VERSION "0.6.13"

static json_t *render_identity(const char *id, const struct sandbox_spec *spec)
{
    json_t *object = json_object();

    json_object_set_new(object, "sandboxID", json_string(id));
    json_object_set_new(object, "templateID", json_string(spec->template_name));
    json_object_set_new(object, "alias", json_string(spec->template_name));
    json_object_set_new(object, "clientID", json_string("areia"));
    json_object_set_new(object, "envdVersion", json_string(ENVD_VERSION));
    json_object_set_new(object, "cpuCount", json_integer(spec->size.cpu));
    json_object_set_new(object, "memoryMB", json_integer(spec->size.memory_mb));
    return object;
}

json_t *render_sandbox(const struct sandbox *sandbox, const char *domain)
{
    json_t *object = render_identity(sandbox->id, &sandbox->spec);

    json_object_set_new(object, "domain", json_string(domain));
    json_object_set_new(object, "envdAccessToken", json_string(sandbox->access_token));
    if (sandbox->ports_are_private)
        json_object_set_new(object, "trafficAccessToken", json_string(sandbox->traffic_token));
    return object;
}

json_t *render_record(const struct record *record)
{
    json_t *object = render_identity(record->id, &record->spec);
    bool ended = record->cause != END_NONE;

    json_object_set_new(object, "diskSizeMB", json_integer(record->spec.size.disk_mb));
    json_object_set_new(object, "state", json_string(ended ? "ended" : "running"));
    json_object_set_new(object, "startedAt", json_from_time(record->started_unix_ms));
    json_object_set_new(object, "endAt", json_from_time(record->end_unix_ms));
    json_object_set(object, "metadata", record->metadata);
    json_object_set(object, "volumeMounts", record->mounts);

    /* Some SDKs require these, although they say nothing here. */
    json_object_set_new(object, "pausedRetentionSeconds", json_null());
    json_object_set_new(object, "expiresAt", json_null());

    if (ended) {
        json_object_set_new(object, "endedAt", json_from_time(record->end_unix_ms));
        json_object_set_new(object, "endCause", json_string(end_cause_name(record->cause)));
        json_object_set_new(object, "endMessage", json_string(end_cause_text(record->cause)));
    }
    return object;
}
