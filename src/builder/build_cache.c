/* The stack of layers so far, and the team's memory of which layer each step made on it. */
#include <errno.h>
#include <sodium.h>
#include <string.h>

#include "base/clock.h"
#include "builder/build.h"

/* Raise it when a script in guest/templates/steps changes what it leaves behind. */
#define STEPS_FORMAT 1

/* Frees `value`. */
static void digest_of(json_t *value, char ret_digest[static DIGEST_SIZE])
{
    _auto_free_ char *text = json_dumps(value, JSON_COMPACT | JSON_SORT_KEYS);
    unsigned char hash[crypto_hash_sha256_BYTES];

    json_decref(value);
    crypto_hash_sha256(hash, (const unsigned char *)text, strlen(text));
    sodium_bin2hex(ret_digest, DIGEST_SIZE, hash, sizeof hash);
}

void build_extend_digest(struct build *build, const char *text)
{
    char digest[DIGEST_SIZE];

    digest_of(json_pack("[O?, s]", json_field(build->row.content, "digest"), text), digest);
    json_object_set_new(build->row.content, "digest", json_string(digest));
}

int build_add_layer(struct build *build, const struct layer *layer, struct error *err)
{
    struct template_definition *stack = &build->stack;

    if (stack->layer_count == TEMPLATE_LAYERS_MAX)
        return fail(err, -E2BIG, "a template has at most %d layers; join some steps",
                    TEMPLATE_LAYERS_MAX);
    memcpy(stack->layers[stack->layer_count++], layer->id, sizeof layer->id);
    build_extend_digest(build, layer->id);
    return 0;
}

/* The content holds all that a step can see: the files' digest, the user, the variables. */
static void key_of(const struct build *build, const json_t *identity, char key[static DIGEST_SIZE])
{
    digest_of(json_pack("[i, O, O]", STEPS_FORMAT, build->row.content, identity), key);
}

static int store_step(const struct build *build, const char *key, const char *layer_id,
                      const char *result, struct error *err)
{
    int r = store_run(build->builder->setup.store,
                      "INSERT INTO template_steps (team_id, digest, layer, result, used_ms)"
                      " VALUES ($1, $2, $3, $4, $5) ON CONFLICT (team_id, digest) DO UPDATE"
                      " SET layer = $3, result = $4, used_ms = $5",
                      STORE_ARGS(STORE_TEXT(build->team.id), STORE_TEXT(key), STORE_TEXT(layer_id),
                                 STORE_TEXT(result), STORE_INT(clock_unix_ms())),
                      err);
    return r < 0 ? r : 0;
}

int build_recall(struct build *build, const json_t *identity, struct buffer *result,
                 struct error *err)
{
    const struct builder_setup *setup = &build->builder->setup;
    _auto_rows_ struct store_rows rows = {0};
    char key[DIGEST_SIZE];
    struct layer layer;

    if (build->skips_cache)
        return 0;
    key_of(build, identity, key);
    int r = store_query(
        setup->store, "SELECT layer, result FROM template_steps WHERE team_id = $1 AND digest = $2",
        STORE_ARGS(STORE_TEXT(build->team.id), STORE_TEXT(key)), &rows, err);
    if (r <= 0)
        return r;

    const struct store_value *row = store_row(&rows, 0);
    if (row[0].bytes.len)
        r = supervisor_layer_find(setup->instance, row[0].bytes.ptr, build->team.id, &layer, err)
                ?: build_add_layer(build, &layer, err);
    if (r < 0)
        return r == -ENOENT ? 0 : r;

    if (result)
        buffer_append(result, row[1].bytes);
    build_log_line(&build->log, BUILD_LEVEL_INFO, "CACHED");
    return store_step(build, key, row[0].bytes.ptr, row[1].bytes.ptr, err) ?: 1;
}

int build_remember(struct build *build, const json_t *identity, const struct layer *layer,
                   const struct buffer *result, struct error *err)
{
    char key[DIGEST_SIZE];

    key_of(build, identity, key);
    if (layer && build_add_layer(build, layer, err) < 0)
        return err->code;
    return store_step(build, key, layer ? layer->id : "", result ? buffer_text(result) : "", err);
}
