/* A request that the supervisor finds well formed has only whole strings, and no name that passes
 * its checks can lead out of a folder. The handlers act as root, so tests/hardening has those. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/slice.h"
#include "supervisor/layers/stack.h"
#include "supervisor/layers/store.h"
#include "supervisor/microvm/vms.h"
#include "supervisor/saved/image.h"
#include "supervisor/state.h"
#include "supervisor/storage/workspace.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct instance instance = {.data = "/nonexistent", .run = "/nonexistent"};

/* The input is the fields with '|' between them, which reaches far more than a raw struct would. */
static void fill(struct slice *input, void *field, size_t size)
{
    struct slice bytes;

    if (slice_take_field(input, '|', &bytes))
        memcpy(field, bytes.ptr, MIN(bytes.len, size));
}

static void check_text(const char *field, size_t size)
{
    if (strnlen(field, size) == size)
        abort();

    /* A copy of its own, so that the sanitizer sees a read past its end. */
    _auto_free_ char *name = xstrdup(field);
    _auto_free_ char *image = workspace_image_path(&instance, name);
    _auto_free_ char *root = stack_locate(&instance, name);
    _auto_free_ char *saved_root = saved_image_root(&instance, name);

    bool passes =
        image || roster_is_id(name) || layer_id_is_valid(name) || layer_name_is_valid(name);
    if (root || saved_root || (passes && (!*name || strpbrk(name, "/.,: \n"))))
        abort();
}

#define TEXT(field) {field, sizeof field}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = {(const char *)data, size};
    struct supervisor_request request = {0};
    struct error err;
    const struct {
        char *field;
        size_t size;
    } texts[] = {
        TEXT(request.id),
        TEXT(request.spec.template_name),
        TEXT(request.workspace.id),
        TEXT(request.workspace.target_id),
        TEXT(request.layer.id),
        TEXT(request.layer.holder),
        TEXT(request.saved.id),
        TEXT(request.saved.workspaces[size % SANDBOX_WORKSPACES_MAX].id),
        TEXT(request.path),
    };

    fill(&input, &request.kind, sizeof request.kind);
    fill(&input, &request.timeout_ms, sizeof request.timeout_ms);
    fill(&input, &request.spec.size, sizeof request.spec.size);
    fill(&input, &request.spec.isolation, sizeof request.spec.isolation);
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        fill(&input, texts[i].field, texts[i].size);
    if (!request_is_well_formed(&request))
        return 0;

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        check_text(texts[i].field, texts[i].size);
    if (request.kind >= REQUEST_KIND_COUNT || deadline_in(request.timeout_ms) < 0 ||
        (vm_check_spec(&request.spec, &err) == 0 && request.spec.isolation >= ISOLATION_COUNT))
        abort();
    return 0;
}
