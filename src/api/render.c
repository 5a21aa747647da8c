#include "api/render.h"

#include "contract/isolation.h"

static json_t *render_identity(const char *id, const struct sandbox_spec *spec,
                               const struct sandbox_origin *origin)
{
    bool is_built_in = !*origin->template_id;
    json_t *object = json_object();

    json_object_set_new(object, "sandboxID", json_string(id));
    json_object_set_new(object, "templateID",
                        json_string(is_built_in ? spec->template_name : origin->template_id));
    json_object_set_new(object, "alias",
                        json_string(is_built_in ? spec->template_name : origin->alias));
    json_object_set_new(object, "clientID", json_string("areia"));
    json_object_set_new(object, "envdVersion", json_string(ENVD_VERSION));
    json_object_set_new(object, "cpuCount", json_integer(spec->size.cpu));
    json_object_set_new(object, "memoryMB", json_integer(spec->size.memory_mb));
    json_object_set_new(object, "isolation", json_string(isolation_name(spec->isolation)));
    return object;
}

json_t *render_sandbox(const struct sandbox *sandbox, const char *domain)
{
    json_t *object = render_identity(sandbox->id, &sandbox->spec, &sandbox->origin);

    json_object_set_new(object, "domain", json_string(domain));
    json_object_set_new(object, "envdAccessToken", json_string(sandbox->access_token));
    if (sandbox->ports_are_private)
        json_object_set_new(object, "trafficAccessToken", json_string(sandbox->traffic_token));
    return object;
}

static void render_pause(const struct record *record, json_t *object)
{
    json_object_set_new(object, "pauseMode",
                        json_string(depth_keeps_memory(record->depth) ? "full" : "filesystem"));
    json_object_set_new(object, "pauseDepth",
                        json_string(depth_is_frozen(record->depth) ? "frozen" : "disk"));
    if (record->expires_unix_ms)
        json_object_set_new(object, "expiresAt", json_from_time(record->expires_unix_ms));
    if (*record->pause_note)
        json_object_set_new(object, "staysFrozen", json_from_bytes(slice_of(record->pause_note)));
}

json_t *render_record(const struct record *record)
{
    json_t *object = render_identity(record->id, &record->spec, &record->origin);
    bool ended = record->cause != END_NONE;
    bool paused = !ended && record->depth != DEPTH_RUNNING;
    int64_t retention_s = record->policy.retention_s;

    json_object_set_new(object, "diskSizeMB", json_integer(record->spec.size.disk_mb));
    json_object_set_new(object, "state",
                        json_string(ended    ? "ended"
                                    : paused ? "paused"
                                             : "running"));
    json_object_set_new(object, "startedAt", json_from_time(record->started_unix_ms));
    json_object_set_new(object, "endAt", json_from_time(record->end_unix_ms));
    json_object_set(object, "metadata", record->metadata);
    json_object_set(object, "volumeMounts", record->mounts);

    json_object_set_new(object, "pausedRetentionSeconds",
                        retention_s ? json_integer(retention_s) : json_null());
    json_object_set_new(object, "expiresAt", json_null());

    if (paused)
        render_pause(record, object);
    if (ended) {
        json_object_set_new(object, "endedAt", json_from_time(record->end_unix_ms));
        json_object_set_new(object, "endCause", json_string(end_cause_name(record->cause)));
        json_object_set_new(object, "endMessage", json_string(end_cause_text(record->cause)));
    }
    return object;
}
