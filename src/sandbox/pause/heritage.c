#include "sandbox/pause/heritage.h"

#include <errno.h>
#include <string.h>

void heritage_free(struct heritage *heritage)
{
    revival_free(&heritage->own);
    json_decref(take_ptr(&heritage->mounts_body));
    json_decref(take_ptr(&heritage->setup));
}

bool heritage_has_memory(const struct heritage *heritage)
{
    return heritage->revival && heritage->revival->has_memory;
}

static int open_snapshot(struct sandboxes *all, const struct sandbox_request *request,
                         const char *saved_id, struct revival *revival, struct sandbox_spec *spec,
                         struct error *err)
{
    const struct sandbox_size *size = &revival->spec.size;

    if (revival_open(all, saved_id, request->team->id, request->workspace_key, revival, err) < 0)
        return err->code;
    if (memcmp(size, &spec->size, sizeof *size) != 0)
        return fail(err, -EINVAL,
                    "a snapshot keeps the size that it had: %u CPU, %u MB of memory, %u MB of disk",
                    size->cpu, size->memory_mb, size->disk_mb);
    return 0;
}

/* A client may well name the same workspaces as it did for the snapshot's source. */
static json_t *without_inherited_mounts(const json_t *body, const json_t *inherited)
{
    json_t *copy = json_copy((json_t *)body), *wanted = json_field(body, "volumeMounts");

    if (!json_is_array(wanted) || json_array_size(inherited) == 0)
        return copy;

    json_t *added = json_array();
    for (size_t i = 0; i < json_array_size(wanted); i++) {
        bool is_new = true;

        for (size_t j = 0; j < json_array_size(inherited); j++)
            is_new &= !json_equal(json_array_get(wanted, i), json_array_get(inherited, j));
        if (is_new)
            json_array_append(added, json_array_get(wanted, i));
    }
    json_object_set_new(copy, "volumeMounts", added);
    return copy;
}

int heritage_open(struct sandboxes *all, const struct sandbox_request *request,
                  const struct template_choice *template, struct record *record,
                  struct heritage *heritage, struct error *err)
{
    if (request->parent) {
        heritage->revival = request->parent->revival;
    } else if (*template->snapshot_id) {
        if (open_snapshot(all, request, template->snapshot_id, &heritage->own, &record->spec, err) <
            0)
            return err->code;
        heritage->revival = &heritage->own;
    }

    const struct revival *revival = heritage->revival;
    if (revival && revival->spec.isolation < record->spec.isolation)
        return fail(err, -EINVAL, "its memory and files were saved at a weaker isolation level");
    if (revival)
        record->spec = revival->spec;
    heritage->setup = revival ? json_deep_copy(revival->setup) : json_object();
    heritage->mounts_body =
        without_inherited_mounts(request->body, json_field(heritage->setup, "volumeMounts"));
    return 0;
}

int heritage_complete(struct heritage *heritage, const struct sandbox_request *request,
                      const struct mount_plan *mounts, struct error *err)
{
    setup_add(heritage->setup, request->env_vars, json_field(request->body, "metadata"), mounts);
    if (json_array_size(json_field(heritage->setup, "volumeMounts")) > MOUNTS_MAX)
        return fail(err, -EINVAL, "with the snapshot's, that is more than %d workspaces",
                    MOUNTS_MAX);
    return 0;
}
