/* From the template that a create request names to what its sandbox starts from. */
#pragma once

#include "sandbox/request.h"
#include "template/description.h"

struct template_choice {
    json_t *description;
    char snapshot_id[TEMPLATE_SNAPSHOT_ID_SIZE]; /* "" unless the template is a snapshot */
};

/* Fills the zeroed `choice`. For a build it sets the record's origin, its spec's template, and
 * the figures of its size that the request left open. A built-in template costs no query. */
int template_choose(struct store *store, const struct instance *instance,
                    const struct sandbox_request *request, struct record *record,
                    struct template_choice *choice, struct error *err);
void template_choice_free(struct template_choice *choice);
