#include "model/sync.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "model/connection.h"

#define PAGE_BYTES_MAX (32 * MIB)
#define PAGES_MAX 100

static int gather(struct provider_call *call, struct slice piece, struct error *err)
{
    return buffer_append(call->context, piece)
               ? 0
               : fail(err, -EFBIG, "a page of the list is above %zu MiB", PAGE_BYTES_MAX / MIB);
}

static int fetch_page(struct connection_pool *pool, const struct provider *provider,
                      const char *path, json_t **ret_page, struct error *err)
{
    _auto_buffer_ struct buffer text = BUFFER(PAGE_BYTES_MAX);
    _auto_json_ json_t *page = NULL;
    struct provider_call call = {provider, path, .receive = gather, .context = &text};

    /* A list has no content to object to, so such a refusal means a wrong address or key. */
    if (provider_perform(pool, &call, err) < 0)
        return call.is_personal
                   ? fail_context(err, "check the key and the URL, which often ends in /v1")
                   : err->code;
    if (json_parse_object(buffer_slice(&text), &page, err) < 0 ||
        !json_is_array(json_field(page, provider->adapter->list_key)))
        return fail(err, -EREMOTEIO, "provider '%s' sent no list of models; check its URL and kind",
                    provider->name);
    *ret_page = take_ptr(&page);
    return 0;
}

static void add_item(const struct provider *provider, const json_t *item, struct model_list *list)
{
    struct model model = MODEL_BLANK;
    struct error unused;

    model.is_synced = true;
    (void)snprintf(model.provider, sizeof model.provider, "%s", provider->name);
    if (provider->adapter->describe(item, &model) &&
        model_check_name(model.remote_id, &unused) == 0 &&
        snprintf(model.name, MODEL_NAME_SIZE, "%s/%s", provider->name, model.remote_id) <
            MODEL_NAME_SIZE)
        model_list_add(list, &model);
}

static int fetch_list(const struct provider *provider, struct model_list *list, struct error *err)
{
    _cleanup_(connection_pool_free) struct connection_pool pool;

    connection_pool_init(&pool);
    _auto_free_ char *path = provider->adapter->list_path(NULL);
    for (size_t pages = 1; path; pages++) {
        _auto_json_ json_t *page = NULL;

        if (fetch_page(&pool, provider, path, &page, err) < 0)
            return err->code;
        const json_t *items = json_field(page, provider->adapter->list_key);
        if (pages > PAGES_MAX || list->count + json_array_size(items) > MODELS_MAX)
            return fail(err, -EFBIG, "provider '%s' lists more than %d models or %d pages",
                        provider->name, MODELS_MAX, PAGES_MAX);
        for (size_t i = 0; i < json_array_size(items); i++)
            add_item(provider, json_array_get(items, i), list);

        free(path);
        path = provider->adapter->list_path(page);
    }
    return 0;
}

int models_sync(struct store *store, const struct provider *provider,
                struct sync_counts *ret_counts, struct error *err)
{
    _auto_model_list_ struct model_list list = {0};

    if (fetch_list(provider, &list, err) < 0 ||
        model_replace_synced(store, provider->name, &list, err) < 0)
        return err->code;

    *ret_counts = (struct sync_counts){.listed = list.count};
    for (size_t i = 0; i < list.count; i++)
        ret_counts->priced += model_is_priced(&list.items[i]);
    return 0;
}
