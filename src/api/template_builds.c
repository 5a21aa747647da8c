/* Builds: asking for one, sending its files, starting it, and following it. */
#include <errno.h>
#include <inttypes.h>
#include <sodium.h>
#include <string.h>

#include "api/query.h"
#include "api/template_render.h"
#include "base/clock.h"
#include "base/fd.h"
#include "builder/builder.h"
#include "builder/log.h"
#include "builder/recipe.h"
#include "builder/upload.h"
#include "cluster/cluster.h"
#include "sandbox/seed.h"

#define UPLOAD_PATH "/areia/v1/uploads"
#define UPLOAD_LINK_MS ((int64_t)3600 * 1000)
#define LOG_PAGE_MAX 1000

static int read_figure(const json_t *body, const char *key, int64_t min, int64_t team_limit,
                       uint32_t *ret_figure, struct error *err)
{
    int64_t value = 0;

    if (json_read_int(body, key, min, INT32_MAX, &value, err) < 0)
        return err->code;
    if (value > team_limit)
        return fail(err, -EINVAL, "'%s' is above the team's limit of %" PRId64, key, team_limit);
    *ret_figure = (uint32_t)value;
    return 0;
}

static int read_size(const struct api_call *call, struct sandbox_size *size, struct error *err)
{
    const struct team_limits *limits = &call->team.limits;

    if (read_figure(call->body, "cpuCount", 1, limits->cpu, &size->cpu, err) < 0 ||
        read_figure(call->body, "memoryMB", SANDBOX_MIN_MEMORY_MB, limits->memory_mb,
                    &size->memory_mb, err) < 0 ||
        read_figure(call->body, "minFreeDiskMb", 0, limits->disk_mb, &size->disk_mb, err) < 0)
        return err->code;
    /* A sandbox's disk holds only its changes, so all of it is free. */
    if (size->disk_mb <= SANDBOX_DEFAULT_DISK_MB)
        size->disk_mb = 0;
    return 0;
}

static int request_build(struct api_call *call, struct error *err)
{
    struct template_build build = {0};
    struct template_entry template;
    json_t *tags = NULL, *given_tags = NULL;
    const char *name = NULL;

    if (json_read_text(call->body, "alias", &name, err) < 0 ||
        json_read_text(call->body, "name", &name, err) < 0 ||
        (!name && json_require(call->body, "name", err) < 0) ||
        json_read_text_list(call->body, "tags", &given_tags, err) < 0 ||
        read_size(call, &build.size, err) < 0 ||
        template_add_build(call->store, &call->team, name, given_tags, &build, &template, &tags,
                           err) < 0)
        return err->code;

    call->reply =
        json_pack("{s:s, s:s, s:b, s:o, s:o, s:o}", "templateID", template.id, "buildID", build.id,
                  "public", template.is_public, "names", render_template_names(&template),
                  "aliases", render_template_aliases(&template), "tags", tags);
    return 0;
}

static void sign_upload(const struct api_call *call, const char *team_id, const char *name,
                        int64_t expires_unix_ms, char ret_signature[static SEED_TEXT_SIZE])
{
    _auto_free_ char *subject = xasprintf("%" PRId64 "/%s/%s", expires_unix_ms, name, team_id);

    seed_derive_text(call->volume_seed, "template upload", slice_of(subject), ret_signature);
}

/* The link is for the address at which this client has reached us. */
static json_t *upload_link(const struct api_call *call, const char *name)
{
    struct slice host = http_header(call->exchange, "Host");
    bool is_secure = cluster_client_is_secure(call->exchange) ||
                     slice_is_nocase(http_header(call->exchange, "X-Forwarded-Proto"), "https");
    int64_t expires = clock_unix_ms() + UPLOAD_LINK_MS;
    char signature[SEED_TEXT_SIZE];

    sign_upload(call, call->team.id, name, expires, signature);
    _auto_free_ char *link =
        xasprintf("%s://%.*s" UPLOAD_PATH "/%s/%s?expires=%" PRId64 "%s%s&signature=%s",
                  is_secure ? "https" : "http", SLICE_ARG(host), call->team.id, name, expires,
                  call->cluster ? "&node=" : "", call->cluster ? node_self() : "", signature);
    return json_from_bytes(slice_of(link));
}

static int offer_upload(struct api_call *call, struct error *err)
{
    const char *name = call->arguments[1];
    struct template_entry template;
    _auto_close_ int fd = -1;

    if (template_lookup_own(call->store, &call->team, call->arguments[0], &template, err) < 0 ||
        upload_check_name(name, err) < 0)
        return err->code;
    bool is_present = upload_open(call->instance, call->team.id, name, &fd, err) == 0;
    call->reply = json_pack("{s:b, s:o}", "present", is_present, "url", upload_link(call, name));
    return 0;
}

/* The SDKs send no key with an upload. */
static int take_upload(struct api_call *call, struct error *err)
{
    const char *team_id = call->arguments[0], *name = call->arguments[1];
    struct slice given = json_slice(json_field(call->query, "signature"));
    char signature[SEED_TEXT_SIZE];
    int64_t expires = 0;

    if (upload_check_name(name, err) < 0 ||
        json_read_int(call->query, "expires", 0, INT64_MAX, &expires, err) < 0)
        return err->code;
    sign_upload(call, team_id, name, expires, signature);
    if (given.len != strlen(signature) || sodium_memcmp(given.ptr, signature, given.len) != 0 ||
        expires < clock_unix_ms())
        return fail(err, -EPERM, "the link for this upload is wrong, or has expired");

    if (upload_receive(call->instance, team_id, name, call->exchange, err) < 0)
        return err->code;
    api_respond(call, 200);
    return 0;
}

/* Builds and their logs stay the owner's, even where the template is public. */
static int find_build(struct api_call *call, struct template_build *ret_build, struct error *err)
{
    struct template_entry template;

    return template_lookup_own(call->store, &call->team, call->arguments[0], &template, err)
               ?: template_load_build(call->store, template.id, call->arguments[1], ret_build, err);
}

static int start_build(struct api_call *call, struct error *err)
{
    _auto_template_build_ struct template_build build = {0};

    return find_build(call, &build, err)
               ?: builder_begin(call->builder, &call->team, call->key_id, &build, call->body, err);
}

static int read_log_filter(const json_t *query, struct log_filter *filter, struct error *err)
{
    const char *level = "debug";
    int64_t cursor = -1;

    *filter = (struct log_filter){.limit = LOG_PAGE_MAX, .to_unix_ms = INT64_MAX};
    if (json_read_int(query, "logsOffset", 0, INT32_MAX, &filter->offset, err) < 0 ||
        json_read_int(query, "limit", 0, LOG_PAGE_MAX, &filter->limit, err) < 0 ||
        json_read_int(query, "cursor", 0, INT64_MAX, &cursor, err) < 0 ||
        query_read_choice(query, "direction", "forward", "backward", &filter->backward, err) < 0 ||
        json_read_text(query, "level", &level, err) < 0)
        return err->code;
    if (cursor >= 0)
        *(filter->backward ? &filter->to_unix_ms : &filter->from_unix_ms) = cursor;
    return build_level_parse(level, &filter->least, err);
}

/* The status is read first, so that a client which sees the end has been offered every line. */
static int read_log(struct api_call *call, struct template_build *ret_build, json_t **ret_entries,
                    struct error *err)
{
    struct log_filter filter;

    if (read_log_filter(call->query, &filter, err) < 0 || find_build(call, ret_build, err) < 0)
        return err->code;
    return build_log_read(call->store, ret_build->id, &filter, ret_entries, err);
}

static int show_status(struct api_call *call, struct error *err)
{
    _auto_template_build_ struct template_build build = {0};
    json_t *entries = NULL;

    if (read_log(call, &build, &entries, err) < 0)
        return err->code;
    call->reply = json_pack("{s:s, s:s, s:s, s:[], s:o}", "templateID", build.template_id,
                            "buildID", build.id, "status", build_status_name(build.status), "logs",
                            "logEntries", entries);
    if (build.status == BUILD_ERROR)
        json_object_set_new(call->reply, "reason", render_build_reason(&build));
    return 0;
}

static int show_log(struct api_call *call, struct error *err)
{
    _auto_template_build_ struct template_build build = {0};
    json_t *entries = NULL;

    if (read_log(call, &build, &entries, err) < 0)
        return err->code;
    call->reply = json_pack("{s:o}", "logs", entries);
    return 0;
}

static int list_builds(struct api_call *call, struct error *err)
{
    struct template_entry template;

    if (template_lookup_own(call->store, &call->team, call->arguments[0], &template, err) < 0)
        return err->code;
    call->reply = json_array();
    return render_build_page(call, template.id, call->reply, err);
}

static int list_all_builds(struct api_call *call, struct error *err)
{
    call->reply = json_array();
    if (render_build_page(call, "", call->reply, err) < 0)
        return err->code;

    for (size_t i = 0; i < json_array_size(call->reply); i++) {
        json_t *build = json_array_get(call->reply, i);
        const char *id = json_string_value(json_field(build, "templateID"));
        struct template_entry template;

        if (template_lookup(call->store, &call->team, id, &template, err) == 0)
            json_object_set_new(build, "name", json_string(template.name));
    }
    return 0;
}

const struct api_route template_build_routes[] = {
    {"POST", "/v3/templates", 202, request_build},
    {"GET", "/templates/{}/files/{}", 201, offer_upload},
    {"PUT", UPLOAD_PATH "/{}/{}", .serve = take_upload, .checks_caller = true},
    {"POST", "/v2/templates/{}/builds/{}", 202, start_build},
    {"GET", "/templates/{}/builds/{}/status", 200, show_status},
    {"GET", "/templates/{}/builds/{}/logs", 200, show_log},
    {"GET", "/templates/{}/builds", 200, list_builds},
    {"GET", "/areia/v1/builds", 200, list_all_builds},
    {0},
};
