/* The rows of templates. Those of their builds are in catalogue_builds.c. */
#include "template/catalogue.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "store/audit.h"

#define SELECT                                                                               \
    "SELECT t.id, t.team_id, teams.name, t.name, t.is_public, t.created_ms, t.updated_ms,"   \
    " t.spawned_ms, t.spawn_count, t.build_count FROM templates t JOIN teams ON teams.id = " \
    "t.team_id"

static struct template_entry entry_of_row(const struct store_value *row)
{
    struct template_entry entry = {
        .is_public = row[4].number != 0,
        .created_unix_ms = row[5].number,
        .updated_unix_ms = row[6].number,
        .spawned_unix_ms = row[7].number,
        .spawn_count = row[8].number,
        .build_count = row[9].number,
    };

    slice_copy(row[0].bytes, entry.id, sizeof entry.id);
    slice_copy(row[1].bytes, entry.team_id, sizeof entry.team_id);
    slice_copy(row[2].bytes, entry.team_name, sizeof entry.team_name);
    slice_copy(row[3].bytes, entry.name, sizeof entry.name);
    return entry;
}

/* A bare name is only ever the team's own, so nobody can publish a template in its place. */
static int find(struct store *store, const struct team *team, const char *owner, const char *name,
                struct template_entry *ret_template, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(
        store,
        SELECT " WHERE t.id IN (SELECT id FROM templates WHERE id = $3 UNION"
               " SELECT id FROM templates WHERE name = $3"
               " AND team_id = (SELECT id FROM teams WHERE name = $2))"
               " AND (t.team_id = $1 OR t.is_public = 1)"
               " ORDER BY t.team_id = $1 DESC, t.id = $3 DESC LIMIT 1",
        STORE_ARGS(STORE_TEXT(team->id), STORE_TEXT(*owner ? owner : team->name), STORE_TEXT(name)),
        &rows, err);
    if (r > 0)
        *ret_template = entry_of_row(store_row(&rows, 0));
    return r;
}

int template_lookup(struct store *store, const struct team *team, const char *reference,
                    struct template_entry *ret_template, struct error *err)
{
    struct template_reference parsed;
    int r = 0;

    if (template_reference_parse(reference, &parsed, err) == 0)
        r = find(store, team, parsed.team, parsed.name, ret_template, err);
    if (r == 0)
        return fail(err, -ENOENT, "template '%.200s' not found; `areia template ls` lists them",
                    reference);
    return r < 0 ? r : 0;
}

static int check_owner(const struct template_entry *template, const struct team *team,
                       struct error *err)
{
    if (strcmp(template->team_id, team->id) != 0)
        return fail(err, -EPERM, "template '%s/%s' belongs to another team", template->team_name,
                    template->name);
    return 0;
}

int template_lookup_own(struct store *store, const struct team *team, const char *reference,
                        struct template_entry *ret_template, struct error *err)
{
    if (template_name_is_reserved(reference))
        return fail(err, -EPERM, "template '%s' is built in, and belongs to no team", reference);
    return template_lookup(store, team, reference, ret_template, err)
               ?: check_owner(ret_template, team, err);
}

static int insert(struct store *store, const struct team *team, const char *name,
                  struct template_entry *ret_template, struct error *err)
{
    char id[TEMPLATE_ID_SIZE];

    random_text(id, sizeof id, RANDOM_ALPHANUMERIC);
    int r = store_run(store,
                      "INSERT INTO templates (id, team_id, name, created_ms, updated_ms)"
                      " SELECT $1, $2, $3, $4, $4"
                      " WHERE (SELECT count(*) FROM templates WHERE team_id = $2) < $5",
                      STORE_ARGS(STORE_TEXT(id), STORE_TEXT(team->id), STORE_TEXT(name ?: id),
                                 STORE_INT(clock_unix_ms()), STORE_INT(TEAM_TEMPLATES_MAX)),
                      err);
    if (r == 0)
        return fail(err, -EDQUOT, "the team has %d templates and snapshots; delete one first",
                    TEAM_TEMPLATES_MAX);
    return r < 0 ? r : template_lookup(store, team, id, ret_template, err);
}

int template_open(struct store *store, const struct team *team, const char *name,
                  struct template_entry *ret_template, struct error *err)
{
    int r = name ? find(store, team, "", name, ret_template, err) : 0;

    if (r == 0)
        r = insert(store, team, name, ret_template, err);
    if (r < 0 || check_owner(ret_template, team, err) < 0)
        return err->code;

    ret_template->build_count++;
    return store_run(store,
                     "UPDATE templates SET build_count = build_count + 1, updated_ms = $2"
                     " WHERE id = $1",
                     STORE_ARGS(STORE_TEXT(ret_template->id), STORE_INT(clock_unix_ms())), err);
}

int template_set_public(struct store *store, const struct template_entry *template,
                        struct error *err)
{
    const char *action = template->is_public ? "template.share" : "template.unshare";

    return audit_run(
        store, (struct audit_event){template->team_id, action, template->name},
        "UPDATE templates SET is_public = $2, updated_ms = $3 WHERE id = $1 AND is_public <> $2",
        STORE_ARGS(STORE_TEXT(template->id), STORE_INT(template->is_public),
                   STORE_INT(clock_unix_ms())),
        err);
}

int template_count_spawn(struct store *store, const char *template_id, struct error *err)
{
    return store_run(
        store, "UPDATE templates SET spawn_count = spawn_count + 1, spawned_ms = $2 WHERE id = $1",
        STORE_ARGS(STORE_TEXT(template_id), STORE_INT(clock_unix_ms())), err);
}

int template_list(struct store *store, const char *team_id, bool snapshots, const char *after,
                  int64_t limit, struct template_entry **ret_list, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(
        store,
        SELECT " WHERE t.team_id = $1 AND t.name > $2 AND EXISTS (SELECT 1 FROM template_builds b"
               " WHERE b.template_id = t.id AND (b.snapshot_id <> '') = ($3 = 1))"
               " ORDER BY t.name LIMIT $4",
        STORE_ARGS(STORE_TEXT(team_id), STORE_TEXT(after), STORE_INT(snapshots), STORE_INT(limit)),
        &rows, err);
    if (r < 0)
        return r;

    *ret_list = xcalloc(rows.count, sizeof **ret_list);
    for (size_t i = 0; i < rows.count; i++)
        (*ret_list)[i] = entry_of_row(store_row(&rows, i));
    return r;
}

/* Only the team's own sandboxes stand in the way. Those of others go on, and keep their files. */
int template_delete(struct store *store, const struct template_entry *template, struct error *err)
{
    int r =
        audit_run(store, (struct audit_event){template->team_id, "template.delete", template->name},
                  "DELETE FROM templates WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM sandboxes s"
                  " WHERE " SANDBOX_NEEDS_TEMPLATE " AND s.team_id = $2 AND s.template_id = $1"
                  " AND s.template IN (SELECT root FROM template_builds WHERE template_id = $1))",
                  STORE_ARGS(STORE_TEXT(template->id), STORE_TEXT(template->team_id)), err);
    if (r == 0)
        return fail(err, -EINVAL, "template '%s' is in use; kill its sandboxes first",
                    template->name);
    return r < 0 ? r : 0;
}
