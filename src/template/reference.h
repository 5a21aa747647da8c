/* How clients name a template: "[TEAM/]NAME[:TAG]". NAME may be an id, and TAG a build's id.
 * Names and tags are folded to lower case. */
#pragma once

#include "base/json.h"
#include "store/team.h"

#define TEMPLATE_ID_SIZE 21 /* 20 of [a-z0-9], NUL */
#define TEMPLATE_ALIAS_SIZE 128
#define TEMPLATE_TAG_SIZE 128
#define TEMPLATE_DEFAULT_TAG "default"
#define TEMPLATE_TAGS_MAX 1000

struct template_reference {
    char team[TEAM_NAME_SIZE]; /* or "" */
    char name[TEMPLATE_ALIAS_SIZE];
    char tag[TEMPLATE_TAG_SIZE]; /* or "" */
};

int template_reference_parse(const char *text, struct template_reference *ret_reference,
                             struct error *err);

/* Checks a list of tags, which may be NULL, and gives it folded and without repeats. `first` is
 * put before it, unless it is "". */
int template_tags_parse(const char *first, const json_t *list, json_t **ret_tags,
                        struct error *err);

/* Those of the server's own recipes, built or not. It ends with NULL. */
extern const char *const template_reserved_names[];
bool template_name_is_reserved(const char *name);
