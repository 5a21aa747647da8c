/* Templates and builds as E2B's clients read them. */
#pragma once

#include "api/route.h"
#include "template/catalogue.h"

/* ["TEAM/NAME"], or empty for a template without a name. */
json_t *render_template_names(const struct template_entry *template);
json_t *render_template_aliases(const struct template_entry *template);
/* Has the members of E2B's Template and of its TemplateV2. */
int render_template(const struct api_call *call, const struct template_entry *template,
                    json_t **ret_object, struct error *err);
/* -ENOENT unless a built-in template of that name has been built. */
int render_built_in(const struct api_call *call, const char *name, json_t **ret_object,
                    struct error *err);

const char *build_status_name(enum build_status status);
json_t *render_build_reason(const struct template_build *build);

/* Adds a page of the team's builds to `builds`, and sets the call's next token. `template_id` may
 * be "" for all templates. */
int render_build_page(struct api_call *call, const char *template_id, json_t *builds,
                      struct error *err);
