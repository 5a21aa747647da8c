#include "objects/roots.h"

#include <errno.h>
#include <openssl/evp.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "cluster/cluster.h"
#include "objects/stock.h"
#include "objects/turn.h"
#include "supervisor_client/layers.h"
#include "template/catalogue.h"

/* No build's id starts so. The second is for a VM's disk of a tenant's template. */
#define DEFAULT_PREFIX "default-"
#define DISK_PREFIX "disk-"
#define HOLDER "cluster"
/* A default template is large, and the next pause will want it again. */
#define DEFAULT_KEPT_MS ((int64_t)7 * 24 * 60 * 60 * 1000)
/* A new sandbox is restored before it has a row. */
#define USER_GRACE_MS ((int64_t)60 * 60 * 1000)

void root_shared_name(const struct root_outline *outline, char ret_name[static TEMPLATE_NAME_SIZE])
{
    uint8_t digest[16];
    char hex[(2 * sizeof digest) + 1];

    if (*outline->name) {
        memcpy(ret_name, outline->name, TEMPLATE_NAME_SIZE);
        return;
    }
    crypto_generichash(digest, sizeof digest, (const uint8_t *)outline->base_identity,
                       strlen(outline->base_identity), NULL, 0);
    (void)snprintf(ret_name, TEMPLATE_NAME_SIZE, "%s%s",
                   template_name_is_reserved(outline->base) ? DEFAULT_PREFIX : DISK_PREFIX,
                   sodium_bin2hex(hex, sizeof hex, digest, sizeof digest));
}

/* Part 0 is the default template, if there is one. */
static const char *part_of(const struct root_outline *outline, size_t position)
{
    return position == 0 ? outline->base_identity : outline->layers[position - 1];
}

static int hash_file(int fd, char ret_hex[static LAYER_ID_SIZE], struct error *err)
{
    _auto_free_ char *block = xcalloc(1, MIB);
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    uint8_t digest[LAYER_ID_SIZE / 2];
    ssize_t count = 0;

    bool works = hash && EVP_DigestInit(hash, EVP_sha256());
    for (off_t at = 0; works && (count = pread(fd, block, MIB, at)) > 0; at += count)
        works = EVP_DigestUpdate(hash, block, (size_t)count);
    works = works && count == 0 && EVP_DigestFinal(hash, digest, NULL);
    EVP_MD_CTX_free(hash);
    if (!works)
        return fail(err, -EIO, "the layer cannot be hashed");
    sodium_bin2hex(ret_hex, LAYER_ID_SIZE, digest, sizeof digest);
    return 0;
}

static int store_layer(struct objects *objects, const struct root_source *source,
                       const char *subject, const char *local_id, struct error *err)
{
    _auto_stock_ struct stock stock = {0};
    _auto_close_ int tar = -1;
    char digest[LAYER_ID_SIZE];
    WITH_TURN(subject);

    if (stock_open(objects, STOCK_LAYER, subject, &stock, err) < 0)
        return err->code;
    if (stock.version.serial > 0)
        return 0;
    if (supervisor_root_export(objects->instance, source, local_id, &tar, err) < 0 ||
        hash_file(tar, digest, err) < 0)
        return err->code;

    int r = stock_store(objects, &stock, tar, digest, err);
    return r == -ESTALE && stock_find(objects, STOCK_LAYER, subject, &stock, err) > 0 ? 0 : r;
}

/* A layer that was fetched is known here by the digest of its tar file, and is not stored again. */
static int list_layers(struct store *store, const char *name, const struct root_outline *outline,
                       struct error *err)
{
    int r = store_run(
        store,
        "INSERT INTO shared_roots (name, base, used_ms) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
        STORE_ARGS(STORE_TEXT(name), STORE_TEXT(outline->base), STORE_INT(clock_unix_ms())), err);

    for (size_t i = !*outline->base; r > 0 && i <= outline->layer_count; i++)
        r = store_run(store,
                      "INSERT INTO shared_layers (root, place, subject) VALUES ($1, $2, coalesce("
                      "(SELECT min(subject) FROM shelves WHERE kind = $3 AND detail = $4), $4))",
                      STORE_ARGS(STORE_TEXT(name), STORE_INT(i), STORE_INT(STOCK_LAYER),
                                 STORE_TEXT(part_of(outline, i))),
                      err);
    return r;
}

static int query_layers(struct store *store, const char *name, struct store_rows *ret_rows,
                        struct error *err)
{
    return store_query(store,
                       "SELECT l.subject, l.place, r.base FROM shared_layers l"
                       " JOIN shared_roots r ON r.name = l.root WHERE l.root = $1 ORDER BY l.place",
                       STORE_ARGS(STORE_TEXT(name)), ret_rows, err);
}

int root_store(struct objects *objects, const struct root_source *source,
               const struct root_outline *outline, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};
    struct store *store = objects->store;
    char name[TEMPLATE_NAME_SIZE];

    root_shared_name(outline, name);
    int r = store_run(store, "UPDATE shared_roots SET used_ms = $2 WHERE name = $1 AND ready = 1",
                      STORE_ARGS(STORE_TEXT(name), STORE_INT(clock_unix_ms())), err);
    if (r != 0)
        return r < 0 ? r : 0;

    /* The list comes first, as it keeps the layers from being collected. */
    if (store_begin(store, err) < 0 ||
        store_end(store, list_layers(store, name, outline, err), err) < 0 ||
        query_layers(store, name, &rows, err) < 0)
        return err->code;
    for (size_t i = 0; i < rows.count; i++) {
        const struct store_value *row = store_row(&rows, i);
        size_t place = (size_t)row[1].number;

        if (place > outline->layer_count)
            return fail(err, -EAGAIN, "another node is storing template %s", name);
        if (store_layer(objects, source, row[0].bytes.ptr, place ? part_of(outline, place) : NULL,
                        err) < 0)
            return err->code;
    }
    r = store_run_durably(store, "UPDATE shared_roots SET ready = 1 WHERE name = $1",
                          STORE_ARGS(STORE_TEXT(name)), err);
    return r < 0 ? r : 0;
}

static int publish(struct objects *objects, const struct root_source *source, struct error *err)
{
    _auto_free_ struct root_outline *outline = xcalloc(1, sizeof *outline);

    if (supervisor_root_outline(objects->instance, source, outline, err) < 0 ||
        root_store(objects, source, outline, err) < 0)
        return fail_context(err, "store the template for other nodes");
    return 0;
}

int root_publish(struct objects *objects, const char *name, struct error *err)
{
    return objects ? publish(objects, &(struct root_source){name}, err) : 0;
}

int root_publish_ahead(struct objects *objects, const struct sandbox_spec *spec, struct error *err)
{
    const struct root_source source = {spec->template_name, .isolation = spec->isolation};
    int r = objects ? publish(objects, &source, err) : 0;

    /* It came from another node, and runs on what that stored. */
    return r == -ENOENT ? 0 : r;
}

static int fetch_layer(struct objects *objects, const char *subject,
                       char ret_id[static LAYER_ID_SIZE], struct error *err)
{
    _auto_stock_ struct stock stock = {0};
    _auto_close_ int tar = -1;
    struct layer layer;
    WITH_TURN(subject);

    int r = stock_find(objects, STOCK_LAYER, subject, &stock, err);
    if (r <= 0)
        return r < 0 ? r : fail(err, -EAGAIN, "it has not reached the object store yet");
    if (supervisor_layer_find(objects->instance, stock.detail, HOLDER, &layer, err) < 0 &&
        (stock_load(objects, &stock, &tar, err) < 0 ||
         supervisor_layer_unpack(objects->instance, tar, &(struct layer_claim){HOLDER},
                                 stock.detail, &layer, err) < 0))
        return err->code;
    memcpy(ret_id, layer.id, LAYER_ID_SIZE);
    return 0;
}

/* Whether this node has the template, and if `identity` is given, with that default template. */
static bool is_here(struct objects *objects, struct root_source template, const char *identity)
{
    _auto_free_ struct root_outline *outline = xcalloc(1, sizeof *outline);
    struct error ignored;

    return supervisor_root_outline(objects->instance, &template, outline, &ignored) == 0 &&
           (!identity || strcmp(outline->base_identity, identity) == 0);
}

static int define(struct objects *objects, const char *name, const struct store_rows *layers,
                  bool has_base, struct error *err)
{
    _auto_free_ struct template_definition *definition = xcalloc(1, sizeof *definition);

    if (layers->count - has_base > TEMPLATE_LAYERS_MAX)
        return fail(err, -E2BIG, "with the default template below it, it has too many layers");
    if (has_base)
        slice_copy(store_row(layers, 0)[2].bytes, definition->parent, sizeof definition->parent);
    for (size_t i = has_base; i < layers->count; i++)
        if (fetch_layer(objects, store_row(layers, i)->bytes.ptr,
                        definition->layers[definition->layer_count++], err) < 0)
            return err->code;

    if (store_run(objects->store,
                  "INSERT INTO fetched_roots (node, name) VALUES ($1, $2) ON CONFLICT DO NOTHING",
                  STORE_ARGS(STORE_TEXT(node_self()), STORE_TEXT(name)), err) < 0)
        return err->code;
    return supervisor_template_define(objects->instance, name, definition, err);
}

int root_provide(struct objects *objects, const char *shared_name, uint32_t isolation,
                 char ret_name[static TEMPLATE_NAME_SIZE], struct error *err)
{
    _auto_rows_ struct store_rows layers = {0};
    WITH_TURN(shared_name);

    slice_copy(slice_of(shared_name), ret_name, TEMPLATE_NAME_SIZE);
    if (is_here(objects, (struct root_source){shared_name}, NULL))
        return 0;

    int r = query_layers(objects->store, shared_name, &layers, err);
    if (r <= 0)
        return r < 0 ? r : fail(err, -EAGAIN, "its template has not reached the object store yet");

    const struct store_value *lowest = store_row(&layers, 0);
    const struct root_source base = {lowest[2].bytes.ptr, .isolation = isolation};
    bool has_base = lowest[1].number == 0 && is_here(objects, base, lowest[0].bytes.ptr);
    if (has_base && (isolation == ISOLATION_MICROVM ||
                     slice_starts_with(slice_of(shared_name), DEFAULT_PREFIX))) {
        slice_copy(lowest[2].bytes, ret_name, TEMPLATE_NAME_SIZE);
        return 0;
    }
    if (define(objects, shared_name, &layers, has_base, err) < 0)
        return fail_context(err, "fetch its template");
    return 0;
}

int root_fetch(struct objects *objects, const char *name, struct error *err)
{
    char same[TEMPLATE_NAME_SIZE];

    return !objects || template_name_is_reserved(name)
               ? 0
               : root_provide(objects, name, ISOLATION_NAMESPACE, same, err);
}

int roots_publish_missing(struct objects *objects, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(
        objects->store,
        "SELECT name FROM template_roots t WHERE owner = $1"
        " AND EXISTS (SELECT 1 FROM template_builds b WHERE b.root = t.name AND b.status = $2)"
        " AND NOT EXISTS (SELECT 1 FROM shared_roots r WHERE r.name = t.name AND r.ready = 1)",
        STORE_ARGS(STORE_TEXT(node_self()), STORE_INT(BUILD_READY)), &rows, err);
    for (size_t i = 0; r != -EAGAIN && i < rows.count; i++)
        if ((r = root_publish(objects, store_row(&rows, i)->bytes.ptr, err)) < 0 && r != -EAGAIN)
            log_warning("template %s: %s", store_row(&rows, i)->bytes.ptr, err->message);
    return r == -EAGAIN ? r : 0;
}

/* Its saved states lie where it did, and may not be stored yet. */
static int forget_past_users(struct store *store, struct error *err)
{
    return store_run(store,
                     "DELETE FROM root_users WHERE since_ms < $1"
                     " AND NOT EXISTS (SELECT 1 FROM sandboxes s"
                     "  WHERE s.id = root_users.sandbox_id AND s.cause = 0)"
                     " AND sandbox_id NOT IN (SELECT sandbox_id FROM saved_states)",
                     STORE_ARGS(STORE_INT(clock_unix_ms() - USER_GRACE_MS)), err);
}

int roots_collect(struct objects *objects, struct error *err)
{
    const struct store_value node = STORE_TEXT(node_self());
    _auto_rows_ struct store_rows rows = {0};

    if (forget_past_users(objects->store, err) < 0)
        return err->code;

    int r = store_run(
        objects->store,
        "DELETE FROM shared_roots WHERE (name NOT LIKE '" DEFAULT_PREFIX "%' OR used_ms < $1)"
        " AND NOT EXISTS (SELECT 1 FROM template_builds b"
        "  WHERE b.root = shared_roots.name AND b.status <> $2)"
        " AND NOT EXISTS (SELECT 1 FROM template_builds b"
        "  WHERE b.root = shared_roots.base AND shared_roots.name LIKE '" DISK_PREFIX "%')"
        " AND name NOT IN (SELECT root FROM root_users)"
        " AND NOT EXISTS (SELECT 1 FROM sandboxes s"
        "  WHERE s.template = shared_roots.name AND " SANDBOX_NEEDS_TEMPLATE ")"
        " AND NOT EXISTS (SELECT 1 FROM shelves v WHERE v.kind = $3 AND v.detail = "
        "shared_roots.name)",
        STORE_ARGS(STORE_INT(clock_unix_ms() - DEFAULT_KEPT_MS), STORE_INT(BUILD_ERROR),
                   STORE_INT(STOCK_STATE)),
        err);
    if (r >= 0)
        r = store_query(objects->store,
                        "SELECT name FROM fetched_roots f WHERE node = $1"
                        " AND NOT EXISTS (SELECT 1 FROM shared_roots r WHERE r.name = f.name)",
                        STORE_ARGS(node), &rows, err);
    for (size_t i = 0; r >= 0 && i < rows.count; i++)
        r = supervisor_template_remove(objects->instance, store_row(&rows, i)->bytes.ptr, err)
                ?: store_run(objects->store,
                             "DELETE FROM fetched_roots WHERE node = $1 AND name = $2",
                             STORE_ARGS(node, *store_row(&rows, i)), err);
    return r;
}
