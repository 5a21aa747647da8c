/* The store's rows for templates. A template is a team's name for a series of builds, and a tag
 * points at one of them. A build that is ready never changes: it holds layers, or a snapshot.
 * The built-in templates have no rows. */
#pragma once

#include "contract/protocol.h"
#include "template/reference.h"

#define TEMPLATE_SNAPSHOT_ID_SIZE 64
#define TEAM_TEMPLATES_MAX 10000
#define TEAM_OPEN_BUILDS_MAX 1000 /* waiting or building */
#define BUILD_STEP_SIZE 16

struct template_entry {
    char id[TEMPLATE_ID_SIZE];
    char team_id[TEAM_ID_SIZE], team_name[TEAM_NAME_SIZE];
    char name[TEMPLATE_ALIAS_SIZE]; /* the id again, if it was given none */
    bool is_public;
    int64_t created_unix_ms, updated_unix_ms, spawned_unix_ms;
    int64_t spawn_count, build_count;
};

/* The values are stored. */
enum build_status {
    BUILD_WAITING, /* for its steps */
    BUILD_BUILDING,
    BUILD_READY,
    BUILD_ERROR,
};

struct template_build {
    char id[UUID_SIZE];
    char template_id[TEMPLATE_ID_SIZE];
    int64_t number; /* from 1, within its template */
    enum build_status status;
    struct sandbox_size size;                    /* a 0 leaves the figure to the create request */
    char snapshot_id[TEMPLATE_SNAPSHOT_ID_SIZE]; /* empty for a build of layers */
    char root[TEMPLATE_NAME_SIZE];               /* the supervisor's template: ours is `id` */
    json_t *content;                             /* see description.h; NULL in a listing */
    char step[BUILD_STEP_SIZE];                  /* the latest that was begun */
    char reason[512];                            /* of an error */
    int64_t created_unix_ms, updated_unix_ms;
};

#define _auto_template_build_ _cleanup_(template_build_free)

void template_build_free(struct template_build *build);

/* Adds a waiting build, and its template if the team has none called `name` ("NAME" or "NAME:TAG";
 * NULL makes a new one with no name). `tags` may be NULL; with no tag at all it is "default". The
 * caller sets the `size` of the zeroed `build`, and for a snapshot its `snapshot_id` and the `root`
 * that lies under it. `ret_tags` may be NULL. */
int template_add_build(struct store *store, const struct team *team, const char *name,
                       const json_t *tags, struct template_build *build,
                       struct template_entry *ret_template, json_t **ret_tags, struct error *err);
/* Makes it ready with its `content`, and moves its tags to it, except those that point at a build
 * that was asked for later. -ENOENT if it has failed or was deleted meanwhile. */
int template_finish_build(struct store *store, const struct template_build *build,
                          struct error *err);
int template_fail_build(struct store *store, const char *build_id, const char *reason,
                        struct error *err);

/* A reference is "[TEAM/]NAME" or an id. It finds the team's own, and those that are public. */
int template_lookup(struct store *store, const struct team *team, const char *reference,
                    struct template_entry *ret_template, struct error *err);
/* The same, and -EPERM for another team's. */
int template_lookup_own(struct store *store, const struct team *team, const char *reference,
                        struct template_entry *ret_template, struct error *err);
/* The ready build that a reference means, which may end in ":TAG" or ":BUILD-ID". */
int template_resolve(struct store *store, const struct team *team, const char *reference,
                     struct template_entry *ret_template, struct template_build *ret_build,
                     struct error *err);
int template_load_build(struct store *store, const char *template_id, const char *build_id,
                        struct template_build *ret_build, struct error *err);

struct build_filter {
    const char *team_id;
    const char *template_id; /* "" for any */
    unsigned statuses;       /* bits, by enum build_status */
    const char *tags;        /* "a,b": one of them points at it; "" for any */
    const char *after_id;    /* where the last page ended, or "" */
    int64_t limit;
};

/* The newest first. Returns the number in the array, which is to be freed. */
int template_list_builds(struct store *store, const struct build_filter *filter,
                         struct template_build **ret_list, struct error *err);
/* The status of its latest build that is or was meant to be "default", or else of its latest. */
int template_latest_status(struct store *store, const char *template_id, struct error *err);
int template_set_public(struct store *store, const struct template_entry *template,
                        struct error *err);
int template_count_spawn(struct store *store, const char *template_id, struct error *err);

/* The team's templates in order of name, from after = "". Returns the number in the array, which
 * is to be freed. With `snapshots`, those that have one; otherwise those that have other builds. */
int template_list(struct store *store, const char *team_id, bool snapshots, const char *after,
                  int64_t limit, struct template_entry **ret_list, struct error *err);
/* Takes along its builds. -EINVAL while a sandbox runs on one of them. */
int template_delete(struct store *store, const struct template_entry *template, struct error *err);

/* For the catalogue's own files, inside a transaction: finds or adds the template that a build is
 * for, and counts the build. */
int template_open(struct store *store, const struct team *team, const char *name,
                  struct template_entry *ret_template, struct error *err);

/* SQL: the row `s` of sandboxes still needs its template. */
#define SANDBOX_NEEDS_TEMPLATE "s.template_id <> '' AND s.cause = 0"
