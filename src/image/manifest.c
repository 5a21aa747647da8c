#include "image/manifest.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>

#include "image/name.h"

#ifdef __x86_64__
#define ARCHITECTURE "amd64"
#elif defined __aarch64__
#define ARCHITECTURE "arm64"
#else
#error "add this architecture's name, as Go spells it"
#endif

#define INDEX_DEPTH_MAX 4

void document_digest(struct slice text, char ret_hex[static LAYER_ID_SIZE])
{
    unsigned char digest[crypto_hash_sha256_BYTES];

    crypto_hash_sha256(digest, (const unsigned char *)text.ptr, text.len);
    sodium_bin2hex(ret_hex, LAYER_ID_SIZE, digest, sizeof digest);
}

int documents_load(const struct documents *documents, const char *hex, bool is_manifest,
                   json_t **ret_document, struct error *err)
{
    const char *what = is_manifest ? "manifest" : "configuration";
    _auto_buffer_ struct buffer text = BUFFER(IMAGE_DOCUMENT_MAX);
    char found[LAYER_ID_SIZE];

    if (documents->get(documents->context, hex, is_manifest, &text, err) < 0)
        return fail_context(err, "%s %.12s", what, hex);
    document_digest(buffer_slice(&text), found);
    if (strcmp(found, hex) != 0)
        return fail(err, -EBADMSG, "%s %.12s: its data has the wrong digest, sha256:%s", what, hex,
                    found);
    if (json_parse_request(buffer_slice(&text), ret_document, err) < 0)
        return fail_context(err, "%s %.12s", what, hex);
    return 0;
}

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_field(object, key)) ?: "";
}

static int read_digest(const json_t *descriptor, char ret_hex[static LAYER_ID_SIZE],
                       struct error *err)
{
    if (!digest_parse(json_slice(json_field(descriptor, "digest")), ret_hex))
        return fail(err, -EBADMSG, "the manifest has '%.40s' where a sha256 digest belongs",
                    text_of(descriptor, "digest"));
    return 0;
}

/* What does not say is taken to fit. */
static bool runs_here(const json_t *platform)
{
    const char *os = text_of(platform, "os"), *architecture = text_of(platform, "architecture");

    return (!os[0] || strcmp(os, "linux") == 0) &&
           (!architecture[0] || strcmp(architecture, ARCHITECTURE) == 0);
}

/* A variant such as amd64's "v3" needs a newer CPU, so the one without comes first. */
static int choose(const json_t *index, char ret_hex[static LAYER_ID_SIZE], struct error *err)
{
    _auto_buffer_ struct buffer others = BUFFER(200);
    const json_t *best = NULL, *entry;
    const char *lowest = "";
    size_t i;

    json_array_foreach (json_field(index, "manifests"), i, entry) {
        const json_t *platform = json_field(entry, "platform");
        const char *variant = text_of(platform, "variant");

        if (!runs_here(platform)) {
            buffer_printf(&others, " %s/%s", text_of(platform, "os"),
                          text_of(platform, "architecture"));
        } else if (!best || strcmp(variant, lowest) < 0) {
            best = entry;
            lowest = variant;
        }
    }
    if (!best)
        return fail(err, -ENOEXEC, "there is no image for linux/" ARCHITECTURE "; there is:%s",
                    others.len ? buffer_text(&others) : " none");
    return read_digest(best, ret_hex, err);
}

static int read_env(const json_t *settings, json_t *env, struct error *err)
{
    json_t *list = NULL, *item;
    size_t i;

    if (json_read_text_list(settings, "Env", &list, err) < 0)
        return err->code;
    json_array_foreach (list, i, item) {
        struct slice value = json_slice(item), name;
        if (slice_take_until(&value, '=', &name) && name.len > 0)
            json_object_setn_new(env, name.ptr, name.len, json_from_bytes(value));
    }
    return 0;
}

int config_read(const json_t *config, struct image *image, struct error *err)
{
    const json_t *settings = json_field(config, "config");
    const char *user = "", *workdir = "";

    if (!runs_here(config))
        return fail(err, -ENOEXEC,
                    "the image is for %.20s/%.20s, and this host is linux/" ARCHITECTURE,
                    text_of(config, "os"), text_of(config, "architecture"));
    image->env = json_object();
    if (read_env(settings, image->env, err) < 0 ||
        json_read_text(settings, "User", &user, err) < 0 ||
        json_read_text(settings, "WorkingDir", &workdir, err) < 0)
        return fail_context(err, "the image's configuration");
    image->user = xstrdup(user);
    image->workdir = xstrdup(workdir);
    return 0;
}

int image_set_layer_count(struct image *image, size_t count, struct error *err)
{
    if (count == 0)
        return fail(err, -EBADMSG, "the image has no layers");
    if (count > TEMPLATE_LAYERS_MAX)
        return fail(err, -E2BIG, "an image can have at most %d layers", TEMPLATE_LAYERS_MAX);
    image->layers = xcalloc(count, sizeof *image->layers);
    image->layer_count = count;
    return 0;
}

static int read_layer(const json_t *descriptor, struct layer *layer, struct error *err)
{
    const char *type = text_of(descriptor, "mediaType");
    int64_t size = 0;

    if (type[0] && (!strstr(type, ".tar") || strstr(type, "encrypted")))
        return fail(err, -ENOEXEC,
                    "the image has a layer of type '%.100s', which is no tar archive", type);
    if (read_digest(descriptor, layer->id, err) < 0)
        return err->code;
    if (json_require(descriptor, "size", err) < 0 ||
        json_read_int(descriptor, "size", 0, INT64_MAX, &size, err) < 0)
        return fail_context(err, "the manifest");
    layer->bytes = (uint64_t)size;
    return 0;
}

int manifest_read(const struct documents *documents, json_t *root, struct image *image,
                  struct error *err)
{
    _auto_json_ json_t *manifest = json_incref(root), *config = NULL;
    char hex[LAYER_ID_SIZE];

    for (int depth = 0; json_field(manifest, "manifests"); depth++) {
        _auto_json_ json_t *index = take_ptr(&manifest);
        if (depth == INDEX_DEPTH_MAX)
            return fail(err, -ELOOP, "indexes can be nested at most %d deep", INDEX_DEPTH_MAX);
        if (choose(index, hex, err) < 0 || documents_load(documents, hex, true, &manifest, err) < 0)
            return err->code;
    }
    if (json_field(manifest, "fsLayers"))
        return fail(err, -ENOEXEC, "the image is in Docker's retired schema 1; push it again");

    const json_t *layers = json_field(manifest, "layers");
    if (image_set_layer_count(image, json_array_size(layers), err) < 0)
        return err->code;
    for (size_t i = 0; i < image->layer_count; i++)
        if (read_layer(json_array_get(layers, i), &image->layers[i], err) < 0)
            return err->code;

    if (read_digest(json_field(manifest, "config"), image->id, err) < 0 ||
        documents_load(documents, image->id, false, &config, err) < 0)
        return err->code;
    return config_read(config, image, err);
}
