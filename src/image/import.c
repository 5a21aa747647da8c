/* Finds an image in an OCI layout, or in what `docker save` wrote. */
#include <errno.h>
#include <string.h>

#include "image/bundle.h"
#include "image/job.h"
#include "image/manifest.h"
#include "image/name.h"

#define BLOBS "blobs/sha256/"

static int get_blob(void *context, const char *hex, bool is_manifest, struct buffer *text,
                    struct error *err)
{
    _auto_free_ char *path = xasprintf(BLOBS "%s", hex);
    struct slice found;

    (void)is_manifest;
    if (bundle_document(context, path, &found, err) < 0)
        return err->code;
    buffer_append(text, found);
    return 0;
}

/* "app:1" is "docker.io/library/app:1" too, and so is "1". */
static bool answers_to(const char *label, const char *tag)
{
    struct image_name has, wanted;
    struct error ignored;

    if (strcmp(label, tag) == 0)
        return true;
    return strchr(label, ':') && image_name_parse(label, &has, &ignored) == 0 &&
           (strcmp(has.tag, tag) == 0 ||
            (image_name_parse(tag, &wanted, &ignored) == 0 &&
             strcmp(has.registry, wanted.registry) == 0 &&
             strcmp(has.repository, wanted.repository) == 0 && strcmp(has.tag, wanted.tag) == 0));
}

static json_t *labels_of(const json_t *entry)
{
    const json_t *notes = json_field(entry, "annotations");
    json_t *labels = json_array();

    json_array_extend(labels, json_field(entry, "RepoTags"));
    json_array_append(labels, json_field(notes, "io.containerd.image.name"));
    json_array_append(labels, json_field(notes, "org.opencontainers.image.ref.name"));
    return labels;
}

/* Adds to `chosen` the entries with this tag. Without a tag, they must not be different images;
 * those with no name are the platforms of one. */
static int choose(const json_t *entries, const char *tag, json_t *chosen, struct error *err)
{
    _auto_buffer_ struct buffer names = BUFFER(300);
    const json_t *first_named = NULL;
    bool ambiguous = false;
    json_t *entry, *label;
    size_t i, j;

    json_array_foreach (entries, i, entry) {
        _auto_json_ json_t *labels = labels_of(entry);
        bool matches = !tag;

        json_array_foreach (labels, j, label) {
            buffer_printf(&names, " %s", json_string_value(label) ?: "");
            matches = matches || answers_to(json_string_value(label) ?: "", tag);
        }
        if (!matches)
            continue;
        json_array_append(chosen, entry);
        if (json_array_size(labels) > 0 && !json_field(entry, "platform")) {
            first_named = first_named ?: entry;
            ambiguous |= first_named != entry && !json_equal(json_field(first_named, "digest"),
                                                             json_field(entry, "digest"));
        }
    }
    if (ambiguous)
        return fail(err, -EINVAL, "the archive has several images; name one of:%s",
                    buffer_text(&names));
    if (json_array_size(chosen) == 0)
        return fail(err, -ENOENT, "the archive has no image '%.100s'; it has:%s", tag ?: "",
                    names.len ? buffer_text(&names) : " none with a name");
    return 0;
}

static int read_oci(struct bundle *bundle, struct slice text, const char *tag, struct image *image,
                    json_t *paths, struct error *err)
{
    _auto_json_ json_t *index = NULL, *narrowed = json_pack("{s[]}", "manifests");

    if (json_parse_request(text, &index, err) < 0)
        return fail_context(err, "index.json");
    if (choose(json_field(index, "manifests"), tag, json_field(narrowed, "manifests"), err) < 0 ||
        manifest_read(&(struct documents){get_blob, bundle}, narrowed, image, err) < 0)
        return err->code;
    for (size_t i = 0; i < image->layer_count; i++)
        json_array_append_new(paths, json_sprintf(BLOBS "%s", image->layers[i].id));
    return 0;
}

/* Most tools name a file after its digest, as HEX, HEX.json, HEX.tar.gz or sha256:HEX. */
static bool digest_in_name(const char *path, char ret_hex[static LAYER_ID_SIZE])
{
    struct slice name = slice_of(basename(path));

    slice_take_prefix(&name, "sha256:");
    _auto_free_ char *digest = xasprintf("sha256:%.*s", (int)strcspn(name.ptr, "."), name.ptr);
    return digest_parse(slice_of(digest), ret_hex);
}

static int read_docker_image(const struct bundle *bundle, const json_t *entry, struct image *image,
                             json_t *paths, struct error *err)
{
    _auto_json_ json_t *config = NULL;
    const char *config_path = "";
    char named[LAYER_ID_SIZE];
    json_t *layers = NULL;
    struct slice text;

    if (json_read_text(entry, "Config", &config_path, err) < 0 ||
        json_read_text_list(entry, "Layers", &layers, err) < 0 ||
        bundle_document(bundle, config_path, &text, err) < 0 ||
        json_parse_request(text, &config, err) < 0 || config_read(config, image, err) < 0 ||
        image_set_layer_count(image, json_array_size(layers), err) < 0)
        return err->code;
    document_digest(text, image->id);
    if (digest_in_name(config_path, named) && strcmp(named, image->id) != 0)
        return fail(err, -EBADMSG, "configuration %.12s: its data has the wrong digest", named);

    /* Docker's own ID/layer.tar is not compressed, so the configuration has its digest. */
    const json_t *uncompressed = json_field(json_field(config, "rootfs"), "diff_ids");
    for (size_t i = 0; i < image->layer_count; i++)
        if (!digest_in_name(json_string_value(json_array_get(layers, i)), image->layers[i].id) &&
            !digest_parse(json_slice(json_array_get(uncompressed, i)), image->layers[i].id))
            return fail(err, -EBADMSG, "the archive has no digest for layer %zu", i + 1);
    json_array_extend(paths, layers);
    return 0;
}

static int read_docker(const struct bundle *bundle, struct slice text, const char *tag,
                       struct image *image, json_t *paths, struct error *err)
{
    _auto_free_ char *wrapped = xasprintf("{\"images\": %.*s}", SLICE_ARG(text));
    _auto_json_ json_t *manifest = NULL, *chosen = json_array();

    if (json_parse_request(slice_of(wrapped), &manifest, err) < 0)
        return fail_context(err, "manifest.json");
    if (choose(json_field(manifest, "images"), tag, chosen, err) < 0)
        return err->code;
    return read_docker_image(bundle, json_array_get(chosen, 0), image, paths, err);
}

/* A recent Docker writes both, and its index may list platforms that it left out. */
static int describe(struct bundle *bundle, const char *tag, struct image *image, json_t *paths,
                    struct error *err)
{
    struct slice text;

    if (bundle_document(bundle, "manifest.json", &text, err) == 0)
        return read_docker(bundle, text, tag, image, paths, err);
    if (bundle_document(bundle, "index.json", &text, err) == 0)
        return read_oci(bundle, text, tag, image, paths, err);
    return fail(err, -EINVAL,
                "the archive has neither manifest.json nor index.json; make it with `docker save`, "
                "not `docker export`");
}

int image_import(const struct image_job *job, int fd, const char *tag, struct image *ret_image,
                 struct error *err)
{
    _auto_bundle_ struct bundle bundle = {0};
    _auto_image_ struct image image = {0};
    _auto_json_ json_t *paths = json_array();

    if (bundle_open(fd, &bundle, err) < 0 || describe(&bundle, tag, &image, paths, err) < 0 ||
        bundle_unpack(&bundle, job, paths, &image, err) < 0)
        return image_fail_plainly(err);
    *ret_image = image;
    image = (struct image){0};
    return 0;
}
