/* Tags: names within a template, each for one ready build. Lists come from template_tags_parse().
 */
#pragma once

#include "template/catalogue.h"

enum tag_move {
    TAGS_REPLACE,
    TAGS_KEEP_NEWER, /* a tag stays on a build that was asked for later */
};

/* Inside a transaction. */
int template_tags_move(struct store *store, const struct template_build *build, const json_t *tags,
                       enum tag_move move, struct error *err);
int template_tags_assign(struct store *store, const struct template_build *build,
                         const json_t *tags, struct error *err);
/* One that is missing is no failure. -EINVAL for "default". */
int template_tags_remove(struct store *store, const char *template_id, const json_t *tags,
                         struct error *err);

/* Rows of tag, build id and time. `build_id` may be "" for all. */
int template_tags_list(struct store *store, const char *template_id, const char *build_id,
                       struct store_rows *ret_rows, struct error *err);
