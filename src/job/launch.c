/* A job's workspace and its sandbox. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "job/stages.h"
#include "sandbox/lifecycle.h"
#include "sandbox/network.h"
#include "workspace/mounts.h"

#define RIVAL_WAIT_MS 30000
#define RIVAL_POLL_MS 20

/* A team's first job makes the default one. Of several first jobs, the others wait for it. */
static int find_workspace(struct job_cycle *job, struct error *err)
{
    const char *name = job->request.workspace;
    uint32_t size_mb = (uint32_t)MIN(job->team.limits.disk_mb, WORKSPACE_DEFAULT_MB);

    for (int64_t deadline = deadline_in(RIVAL_WAIT_MS);; clock_sleep_ms(RIVAL_POLL_MS)) {
        int r =
            catalogue_find(job->workspaces->store, job->team.id, "", name, &job->workspace, err);
        if (r != -ENOENT || strcmp(name, JOB_DEFAULT_WORKSPACE) != 0)
            return r;
        r = workspace_create(job->workspaces, job->team.id, name, size_mb, job->workspace_key,
                             &job->workspace, err);
        if (r != -EEXIST || clock_now_ms() >= deadline)
            return r;
    }
}

/* Takes over `fallback`. A member of the wrong type stays, for the create request to refuse. */
static json_t *member_or(json_t *object, const char *key, json_t *fallback)
{
    if (!json_field(object, key))
        json_object_set(object, key, fallback);
    json_decref(fallback);
    return json_field(object, key);
}

static void add_workspace(const struct workspace *workspace, json_t *body)
{
    json_t *metadata = json_field(body, "metadata");
    const char *others = json_string_value(json_field(metadata, READ_ONLY_METADATA_KEY));

    json_array_append_new(
        member_or(body, "volumeMounts", json_array()),
        json_pack("{s:s, s:s}", "name", workspace->id, "path", JOB_WORKSPACE_FOLDER));
    json_object_set_new(metadata, READ_ONLY_METADATA_KEY,
                        json_sprintf(JOB_WORKSPACE_FOLDER "%s%s", others ? "," : "", others ?: ""));
    member_or(json_field(body, "envVars"), "AREIA_WORKSPACE", json_string(JOB_WORKSPACE_FOLDER));
}

static json_t *describe_sandbox(const struct job_cycle *job)
{
    json_t *body = json_deep_copy(job->request.sandbox) ?: json_object();

    member_or(body, "templateID", json_string(job->request.language->template));
    member_or(body, "metadata", json_object());
    member_or(member_or(body, "envVars", json_object()), "AREIA_OUT",
              json_string(JOB_OUTPUT_FOLDER));
    if (job->request.workspace)
        add_workspace(&job->workspace, body);
    return body;
}

static int create(struct job_cycle *job, const json_t *body, int64_t lifetime_s, struct error *err)
{
    _auto_request_ struct sandbox_request request = {
        .team = &job->team,
        .key_id = job->key_id,
        .task_id = job->task_id,
        .body = body,
        .workspace_key = job->workspace_key,
        .timeout_s = job->request.timeout_s,
    };

    if (sandbox_request_parse(&request, err) < 0)
        return err->code;
    request.timeout_s = lifetime_s;
    if (sandbox_create(job->sandboxes, &request, &job->sandbox, err) < 0)
        return err->code;
    sandbox_set_saving(job->sandbox, SAVING_LATER);
    return 0;
}

int job_launch(struct job_cycle *job, int64_t lifetime_s, struct error *err)
{
    if (json_field(job->request.sandbox, "timeout"))
        return fail(err, -EINVAL, "'timeout' belongs beside 'sandbox', not in it");
    if (job->request.workspace && find_workspace(job, err) < 0)
        return err->code;

    _auto_json_ json_t *body = describe_sandbox(job);
    json_t *metadata = json_field(body, "metadata");
    if (json_field(metadata, NETWORK_METADATA_KEY) || json_field(body, "network") ||
        json_field(body, "allow_internet_access"))
        return create(job, body, lifetime_s, err);

    json_object_set_new(metadata, NETWORK_METADATA_KEY, json_string("packages"));
    int r = create(job, body, lifetime_s, err);
    if (r != -EPERM)
        return r;

    /* The team's ceiling may be below a default that nobody asked for. */
    json_object_set_new(metadata, NETWORK_METADATA_KEY, json_string("none"));
    return create(job, body, lifetime_s, err);
}
