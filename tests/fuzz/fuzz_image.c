/* What a user, a registry or a layer can say. No name or path that is accepted can climb. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "image/challenge.h"
#include "image/manifest.h"
#include "image/name.h"
#include "unpacker/tree.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int get_nothing(void *context, const char *hex, bool is_manifest, struct buffer *text,
                       struct error *err)
{
    (void)context, (void)hex, (void)is_manifest, (void)text;
    return fail(err, -ENOENT, "not found");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct slice bytes = {(const char *)data, size};
    _auto_free_ char *text = slice_dup(bytes);
    _auto_image_ struct image listed = {0}, configured = {0};
    _auto_json_ json_t *document = NULL;
    struct challenge challenge;
    struct image_name name;
    struct tree_path path;
    struct error err;

    if (image_name_parse(text, &name, &err) == 0 &&
        (strstr(name.repository, "/.") || strpbrk(name.repository, "?#%@ ") ||
         strpbrk(name.registry, "/?#@ ") || strpbrk(name.tag, "/?#%@ ")))
        abort();
    if (tree_path_parse(text, &path, &err) == 0 &&
        (strstr(path.folder, "/../") || strchr(path.name, '/') || strcmp(path.name, "..") == 0))
        abort();
    challenge_parse(bytes, &challenge);
    if (json_parse_request(bytes, &document, &err) == 0) {
        manifest_read(&(struct documents){get_nothing}, document, &listed, &err);
        config_read(document, &configured, &err);
    }
    return 0;
}
