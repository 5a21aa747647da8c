/* The templates that the supervisor holds for us. Each keeps its layers from being collected. */
#include "builder/build.h"
#include "objects/objects.h"

int root_define(const struct build *build, const char *name, struct error *err)
{
    const struct builder_setup *setup = &build->builder->setup;

    if (store_run(setup->store,
                  "INSERT INTO template_roots (name, build_id, owner) VALUES ($1, $2, $3)",
                  STORE_ARGS(STORE_TEXT(name), STORE_TEXT(build->row.id), STORE_TEXT(setup->owner)),
                  err) < 0)
        return err->code;
    if (*build->stack.parent && root_fetch(setup->objects, build->stack.parent, err) < 0)
        return err->code;
    return supervisor_template_define(setup->instance, name, &build->stack, err);
}

int root_remove(const struct builder_setup *setup, const char *name, struct error *err)
{
    if (supervisor_template_remove(setup->instance, name, err) < 0)
        return err->code;
    return store_run(setup->store, "DELETE FROM template_roots WHERE name = $1",
                     STORE_ARGS(STORE_TEXT(name)), err);
}

int roots_remove_unused(const struct builder_setup *setup, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(
        setup->store,
        "SELECT name FROM template_roots r WHERE owner = $1"
        " AND NOT EXISTS (SELECT 1 FROM template_builds WHERE id = r.build_id AND status = $2)"
        " AND NOT EXISTS (SELECT 1 FROM template_builds WHERE root = r.name AND status <> $3)"
        " AND NOT EXISTS (SELECT 1 FROM sandboxes s"
        " WHERE s.template = r.name AND " SANDBOX_NEEDS_TEMPLATE ")",
        STORE_ARGS(STORE_TEXT(setup->owner), STORE_INT(BUILD_BUILDING), STORE_INT(BUILD_ERROR)),
        &rows, err);
    for (size_t i = 0; r >= 0 && i < rows.count; i++)
        r = root_remove(setup, store_row(&rows, i)->bytes.ptr, err);
    return r;
}
