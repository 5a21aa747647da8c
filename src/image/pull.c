/* Pulls an image from the first of its sources that has it, several layers at a time. */
#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>

#include "base/thread.h"
#include "image/manifest.h"
#include "image/name.h"
#include "image/registry.h"

#define PARALLEL_LAYERS 4

struct pull {
    const struct image_job *job;
    const struct registry *registry;
    struct image *image;
    atomic_size_t next;
    atomic_bool failed;
    struct error failure; /* the first, written by whoever set `failed` */
};

static int get_document(void *context, const char *hex, bool is_manifest, struct buffer *text,
                        struct error *err)
{
    _auto_free_ char *digest = xasprintf("sha256:%s", hex);

    return is_manifest ? registry_get_manifest(context, digest, text, err)
                       : registry_get_blob(context, hex, text, err);
}

static int describe(struct registry *registry, const struct image_name *name, struct image *image,
                    struct error *err)
{
    const struct documents documents = {get_document, registry};
    _auto_buffer_ struct buffer text = BUFFER(IMAGE_DOCUMENT_MAX);
    _auto_json_ json_t *root = NULL;

    if (name->digest[0] ? documents_load(&documents, name->digest, true, &root, err) < 0
                        : registry_get_manifest(registry, name->tag, &text, err) < 0)
        return err->code;
    if (!root && json_parse_request(buffer_slice(&text), &root, err) < 0)
        return fail_context(err, "the manifest");
    return manifest_read(&documents, root, image, err);
}

static int get_layer(const struct pull *pull, struct registry *registry, size_t index,
                     struct error *err)
{
    struct layer *layer = &pull->image->layers[index];
    const double megabytes = (double)layer->bytes / (double)MIB;
    const size_t count = pull->image->layer_count;

    if (image_job_check(pull->job, err) < 0)
        return err->code;
    bool cached = image_job_has_layer(pull->job, layer);
    if (!cached && registry_get_layer(registry, layer, err) < 0)
        return fail_context(err, "layer %.12s", layer->id);
    image_job_log(pull->job, "Layer %zu/%zu %.12s (%.1f MB): %s", index + 1, count, layer->id,
                  megabytes, cached ? "cached" : "pulled");
    return 0;
}

/* One layer's failure ends the other downloads. */
static bool is_over(void *context)
{
    const struct pull *pull = context;
    struct error ignored;

    return pull->failed || image_job_check(pull->job, &ignored) < 0;
}

static void pass_line(void *context, const char *line)
{
    const struct pull *pull = context;
    image_job_log(pull->job, "%s", line);
}

static void *get_layers(void *argument)
{
    struct pull *pull = argument;
    _auto_registry_ struct registry registry = registry_copy(pull->registry);
    struct rules rules = *registry.fetcher.rules;
    struct image_job job = *pull->job;
    struct error err;

    job.log = pass_line;
    job.cancelled = is_over;
    job.context = pull;
    rules.job = &job;
    registry.fetcher.rules = &rules;
    for (size_t i; !pull->failed && (i = pull->next++) < pull->image->layer_count;)
        if (get_layer(pull, &registry, i, &err) < 0 && !atomic_exchange(&pull->failed, true))
            pull->failure = err;
    return NULL;
}

static int pull_from(const struct rules *rules, const char *url, bool gets_password,
                     const struct image_name *name, struct image *ret_image, struct error *err)
{
    _auto_registry_ struct registry registry = {{rules}, url, name->repository, gets_password};
    _auto_image_ struct image image = {0};
    struct pull pull = {rules->job, &registry, &image};
    pthread_t threads[PARALLEL_LAYERS];
    size_t started = 0;

    if (describe(&registry, name, &image, err) < 0)
        return err->code;
    while (started + 1 < MIN(PARALLEL_LAYERS, image.layer_count) &&
           thread_start(get_layers, &pull, &threads[started]) == 0)
        started++;
    get_layers(&pull);
    while (started > 0)
        pthread_join(threads[--started], NULL);

    if (pull.failed) {
        *err = pull.failure;
        return err->code;
    }
    *ret_image = image;
    image = (struct image){0};
    return 0;
}

/* A mirror never sees the password, which is for the registry. */
static int try_sources(const struct rules *rules, const struct image_name *name,
                       struct image *ret_image, struct error *err)
{
    const bool insecure = rules_is_insecure(rules, name->registry);
    size_t position = 0;
    int r = 0;

    for (const char *url; (url = rules_next_mirror(rules, name->registry, &position));) {
        r = pull_from(rules, url, false, name, ret_image, err);
        if (r == 0 || r == -ECANCELED || r == -ENOSPC)
            return r;
        image_job_log(rules->job, "The mirror %s failed: %s", url, err->message);
    }
    if (rules->job->only_named_registries && !insecure)
        return r
                   ?: fail(
                          err, -EPERM,
                          "the team's network ceiling allows only registries that the operator has "
                          "named, and %s is not one",
                          name->registry);

    _auto_free_ char *url = xasprintf(
        "%s://%s%s", insecure ? "http" : "https",
        strcmp(name->registry, DEFAULT_REGISTRY) == 0 ? "registry-1." : "", name->registry);
    return pull_from(rules, url, true, name, ret_image, err);
}

int image_pull(const struct image_job *job, const char *reference, struct image *ret_image,
               struct error *err)
{
    _auto_rules_ struct rules rules = {0};
    struct image_name name;

    if (image_name_parse(reference, &name, err) < 0 || rules_open(job, &rules, err) < 0)
        return image_fail_plainly(err);
    if (try_sources(&rules, &name, ret_image, err) == 0)
        return 0;
    fail_context(err, "pull %.150s", reference);
    return image_fail_plainly(err);
}
