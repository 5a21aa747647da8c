/* The rows of builds. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/utf8.h"
#include "cluster/cluster.h"
#include "template/catalogue.h"
#include "template/tags.h"

#define COLUMNS                                                                              \
    "b.id, b.template_id, b.number, b.status, b.cpu, b.memory_mb, b.disk_mb, b.snapshot_id," \
    " b.root, b.step, b.reason, b.created_ms, b.updated_ms"
#define COLUMN_CONTENT 13

void template_build_free(struct template_build *build)
{
    json_decref(take_ptr(&build->content));
}

static struct template_build build_of_row(const struct store_value *row)
{
    struct template_build build = {
        .number = row[2].number,
        .status = (enum build_status)row[3].number,
        .size = {(uint32_t)row[4].number, (uint32_t)row[5].number, (uint32_t)row[6].number},
        .created_unix_ms = row[11].number,
        .updated_unix_ms = row[12].number,
    };

    slice_copy(row[0].bytes, build.id, sizeof build.id);
    slice_copy(row[1].bytes, build.template_id, sizeof build.template_id);
    slice_copy(row[7].bytes, build.snapshot_id, sizeof build.snapshot_id);
    slice_copy(row[8].bytes, build.root, sizeof build.root);
    slice_copy(row[9].bytes, build.step, sizeof build.step);
    slice_copy(row[10].bytes, build.reason, sizeof build.reason);
    return build;
}

static int insert(struct store *store, const struct team *team, const char *name,
                  const json_t *tags, struct template_build *build, struct template_entry *template,
                  struct error *err)
{
    _auto_free_ char *tag_list = json_to_text(tags);

    if (template_open(store, team, name, template, err) < 0)
        return err->code;

    random_uuid(build->id);
    memcpy(build->template_id, template->id, sizeof build->template_id);
    if (!*build->snapshot_id)
        memcpy(build->root, build->id, sizeof build->id);
    build->number = template->build_count;
    build->created_unix_ms = build->updated_unix_ms = clock_unix_ms();

    int r = store_run(
        store,
        "INSERT INTO template_builds (id, template_id, number, tags, cpu, memory_mb, disk_mb, root,"
        " snapshot_id, created_ms, updated_ms, node)"
        " SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $10, $14"
        " WHERE (SELECT count(*) FROM template_builds b JOIN templates t ON t.id = b.template_id"
        " WHERE t.team_id = $11 AND b.status < $12) < $13",
        STORE_ARGS(STORE_TEXT(build->id), STORE_TEXT(template->id), STORE_INT(build->number),
                   STORE_TEXT(tag_list), STORE_INT(build->size.cpu),
                   STORE_INT(build->size.memory_mb), STORE_INT(build->size.disk_mb),
                   STORE_TEXT(build->root), STORE_TEXT(build->snapshot_id),
                   STORE_INT(build->created_unix_ms), STORE_TEXT(team->id), STORE_INT(BUILD_READY),
                   STORE_INT(TEAM_OPEN_BUILDS_MAX), STORE_TEXT(node_self())),
        err);
    return r ?: fail(err, -EDQUOT, "the team has %d unfinished builds", TEAM_OPEN_BUILDS_MAX);
}

int template_add_build(struct store *store, const struct team *team, const char *name,
                       const json_t *tags, struct template_build *build,
                       struct template_entry *ret_template, json_t **ret_tags, struct error *err)
{
    struct template_reference reference = {0};
    _auto_json_ json_t *wanted = NULL;

    if ((name && template_reference_parse(name, &reference, err) < 0) ||
        template_tags_parse(reference.tag, tags, &wanted, err) < 0)
        return err->code;
    if (*reference.team && strcmp(reference.team, team->name) != 0)
        return fail(err, -EPERM, "this key is for team '%s', not '%s'", team->name, reference.team);
    if (template_name_is_reserved(reference.name))
        return fail(err, -EINVAL, "'%s' is a built-in template; choose another name",
                    reference.name);
    if (json_array_size(wanted) == 0)
        json_array_append_new(wanted, json_string(TEMPLATE_DEFAULT_TAG));

    if (store_begin(store, err) < 0)
        return err->code;
    int r = insert(store, team, name ? reference.name : NULL, wanted, build, ret_template, err);
    if (store_end(store, r, err) < 0)
        return err->code;
    if (ret_tags)
        *ret_tags = take_ptr(&wanted);
    return 0;
}

/* A snapshot takes a copy of its root's content, as it may outlive the build that made that. */
static int finish(struct store *store, const struct template_build *build, struct error *err)
{
    _auto_free_ char *content = build->content ? json_to_text(build->content) : NULL;
    _auto_rows_ struct store_rows rows = {0};
    _auto_json_ json_t *tags = NULL;

    int r = store_query(store, "SELECT tags FROM template_builds WHERE id = $1 AND status < $2",
                        STORE_ARGS(STORE_TEXT(build->id), STORE_INT(BUILD_READY)), &rows, err);
    if (r <= 0)
        return r ?: fail(err, -ENOENT, "the template was deleted");
    if (json_parse(store_row(&rows, 0)->bytes, &tags, err) < 0 ||
        store_run(store,
                  "UPDATE template_builds SET status = $2, updated_ms = $3, content = coalesce($4,"
                  " (SELECT max(content) FROM template_builds WHERE root = $5)) WHERE id = $1",
                  STORE_ARGS(STORE_TEXT(build->id), STORE_INT(BUILD_READY),
                             STORE_INT(clock_unix_ms()), content ? STORE_TEXT(content) : STORE_NULL,
                             STORE_TEXT(build->root)),
                  err) < 0)
        return err->code;
    return template_tags_move(store, build, tags, TAGS_KEEP_NEWER, err);
}

int template_finish_build(struct store *store, const struct template_build *build,
                          struct error *err)
{
    return store_begin(store, err) < 0 ? err->code
                                       : store_end(store, finish(store, build, err), err);
}

int template_fail_build(struct store *store, const char *build_id, const char *reason,
                        struct error *err)
{
    _auto_json_ json_t *text = json_from_bytes(slice_of(reason));
    char kept[sizeof(struct template_build){0}.reason];
    struct slice start = json_slice(text);

    start.len = utf8_boundary((struct slice){start.ptr, MIN(start.len, sizeof kept - 1)});
    slice_copy(start, kept, sizeof kept);
    return store_run_durably(store,
                             "UPDATE template_builds SET status = $2, reason = $3, updated_ms = $4"
                             " WHERE id = $1 AND status < $5",
                             STORE_ARGS(STORE_TEXT(build_id), STORE_INT(BUILD_ERROR),
                                        STORE_TEXT(kept), STORE_INT(clock_unix_ms()),
                                        STORE_INT(BUILD_READY)),
                             err);
}

/* Returns 1, or 0 if there is none. */
static int load(struct store *store, const char *template_id, const char *tag_or_id,
                struct template_build *ret_build, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(store,
                        "SELECT " COLUMNS ", b.content FROM template_builds b"
                        " WHERE b.template_id = $1 AND b.id = coalesce((SELECT build_id"
                        " FROM template_tags WHERE template_id = $1 AND tag = $2), $2)",
                        STORE_ARGS(STORE_TEXT(template_id), STORE_TEXT(tag_or_id)), &rows, err);
    if (r <= 0)
        return r;

    struct template_build build = build_of_row(store_row(&rows, 0));
    struct slice content = store_row(&rows, 0)[COLUMN_CONTENT].bytes;
    if (content.len && json_parse_object(content, &build.content, err) < 0)
        return fail(err, -EIO, "the record of build %s is damaged", build.id);
    *ret_build = build;
    return 1;
}

int template_load_build(struct store *store, const char *template_id, const char *build_id,
                        struct template_build *ret_build, struct error *err)
{
    int r = load(store, template_id, build_id, ret_build, err);

    return r == 0 ? fail(err, -ENOENT, "build '%.100s' not found", build_id) : MIN(r, 0);
}

int template_resolve(struct store *store, const struct team *team, const char *reference,
                     struct template_entry *ret_template, struct template_build *ret_build,
                     struct error *err)
{
    _auto_template_build_ struct template_build build = {0};
    struct template_reference parsed;

    if (template_lookup(store, team, reference, ret_template, err) < 0 ||
        template_reference_parse(reference, &parsed, err) < 0)
        return err->code;

    const char *tag = *parsed.tag ? parsed.tag : TEMPLATE_DEFAULT_TAG;
    if (load(store, ret_template->id, tag, &build, err) < 0)
        return err->code;
    if (build.status != BUILD_READY)
        return fail(err, -ENOENT, "template '%s' has no finished build called '%s'",
                    ret_template->name, tag);
    *ret_build = build;
    build.content = NULL;
    return 0;
}

int template_list_builds(struct store *store, const struct build_filter *filter,
                         struct template_build **ret_list, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};
    _auto_free_ char *tags = xasprintf(",%s,", filter->tags);

    int r = store_query(
        store,
        "SELECT " COLUMNS " FROM template_builds b JOIN templates t ON t.id = b.template_id"
        " WHERE t.team_id = $1 AND ($2 = '' OR t.id = $2) AND ($3 >> CAST(b.status AS INT)) & 1 = 1"
        " AND ($4 = ',,' OR EXISTS (SELECT 1 FROM template_tags WHERE build_id = b.id"
        " AND replace($4, ',' || tag || ',', '') <> $4))"
        " AND ($5 = '' OR (b.created_ms, b.number, b.id) <"
        " (SELECT created_ms, number, id FROM template_builds WHERE id = $5))"
        " ORDER BY b.created_ms DESC, b.number DESC, b.id DESC LIMIT $6",
        STORE_ARGS(STORE_TEXT(filter->team_id), STORE_TEXT(filter->template_id),
                   STORE_INT(filter->statuses), STORE_TEXT(tags), STORE_TEXT(filter->after_id),
                   STORE_INT(filter->limit)),
        &rows, err);
    if (r < 0)
        return r;

    *ret_list = xcalloc(rows.count, sizeof **ret_list);
    for (size_t i = 0; i < rows.count; i++)
        (*ret_list)[i] = build_of_row(store_row(&rows, i));
    return r;
}

int template_latest_status(struct store *store, const char *template_id, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(store,
                        "SELECT status FROM template_builds WHERE template_id = $1 ORDER BY"
                        " tags LIKE '%\"" TEMPLATE_DEFAULT_TAG "\"%' DESC, number DESC LIMIT 1",
                        STORE_ARGS(STORE_TEXT(template_id)), &rows, err);
    return r > 0 ? (int)store_row(&rows, 0)->number : r;
}
