#include "sandbox/grant.h"

#include "network/link.h"
#include "sandbox/registry.h"

int grant_prepare(const json_t *metadata, json_t *env_vars, struct error *err)
{
    const json_t *models = json_field(metadata, GRANT_METADATA_KEY);
    struct slice text = slice_trim(json_slice(models));

    if (!models)
        return 0;
    if (text.len == 0 || slice_is_nocase(text, "true") || slice_is_nocase(text, "false"))
        return fail(err, -EINVAL,
                    "'" GRANT_METADATA_KEY "' is \"*\" for all models, or their names with commas "
                    "between them; leave it out for none");

    /* The clients refuse to start without some key. */
    _auto_json_ json_t *defaults =
        json_pack("{ss ss}", "OPENAI_BASE_URL", GRANT_URL, "OPENAI_API_KEY", "not-needed");
    return json_object_update_missing(env_vars, defaults);
}

static struct payer payer_of_live(struct live *live)
{
    WITH_LOCK(&live->lock);

    return live->meter.payer;
}

int grant_find(struct sandboxes *all, const char *id, struct grant *ret_grant, struct error *err)
{
    _auto_sandbox_ struct sandbox *sandbox = sandbox_find(all, slice_of(id));
    _auto_record_ struct record record = {0};

    if (sandbox && record_load(all->store, id, &record, err) < 0)
        return err->code;

    const char *models = json_string_value(json_field(record.metadata, GRANT_METADATA_KEY));
    if (!sandbox || !models)
        return fail(err, -EPERM,
                    "this sandbox may not call models; create it with the metadata "
                    "{\"" GRANT_METADATA_KEY "\": \"*\"}");
    *ret_grant = (struct grant){payer_of_live(live_of(sandbox)), xstrdup(models)};
    return 0;
}

bool grant_covers(const struct grant *grant, struct slice model)
{
    struct slice rest = slice_of(grant->models), listed;

    while (slice_take_field(&rest, ',', &listed))
        if (slice_is(slice_trim(listed), "*") || slice_equal(slice_trim(listed), model))
            return true;
    return false;
}
