#include "sandbox/network/tally.h"

/* As many as egress keeps of one run. */
#define HOSTS_MAX 256

static void add_counts(json_t *sum, const json_t *part)
{
    static const char *const keys[] = {"connections", "refusals", "bytesSent", "bytesReceived"};

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        json_object_set_new(sum, keys[i],
                            json_integer(json_integer_value(json_field(sum, keys[i])) +
                                         json_integer_value(json_field(part, keys[i]))));
}

static json_t *find_host(const json_t *hosts, const json_t *wanted)
{
    for (size_t i = 0; i < json_array_size(hosts); i++) {
        json_t *host = json_array_get(hosts, i);

        if (json_equal(json_object_get(host, "port"), json_object_get(wanted, "port")) &&
            json_equal(json_object_get(host, "host"), json_object_get(wanted, "host")))
            return host;
    }
    return NULL;
}

static void add_run(json_t *sum, const json_t *run)
{
    json_t *hosts = json_field(sum, "hosts"), *added = json_field(run, "hosts");
    bool truncated = json_is_true(json_field(run, "hostsTruncated"));

    add_counts(sum, run);
    for (size_t i = 0; i < json_array_size(added); i++) {
        json_t *host = json_array_get(added, i), *known = find_host(hosts, host);

        if (known)
            add_counts(known, host);
        else if (json_array_size(hosts) < HOSTS_MAX)
            json_array_append_new(hosts, json_deep_copy(host));
        else
            truncated = true;
    }
    if (truncated)
        json_object_set_new(sum, "hostsTruncated", json_true());
}

static int sum_up(struct store *store, const char *id, const json_t *run, bool even_if_ended,
                  json_t **ret_sum, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(store,
                        "SELECT record, CASE WHEN request IS NULL THEN 1 ELSE 0 END"
                        " FROM sandbox_networks WHERE sandbox_id = $1 AND record IS NOT NULL",
                        STORE_ARGS(STORE_TEXT(id)), &rows, err);
    if (r == 0)
        *ret_sum = json_deep_copy(run);
    if (r <= 0)
        return r;

    const struct store_value *row = store_row(&rows, 0);
    if (json_parse_object(row[0].bytes, ret_sum, err) < 0)
        return err->code;
    if (even_if_ended || !row[1].number)
        add_run(*ret_sum, run);
    return 0;
}

int tally_store(struct store *store, const char *id, const json_t *run, struct error *err)
{
    _auto_json_ json_t *sum = NULL;

    if (sum_up(store, id, run, true, &sum, err) < 0)
        return err->code;
    _auto_free_ char *text = json_to_text(sum);
    return store_run(store, "UPDATE sandbox_networks SET record = $2 WHERE sandbox_id = $1",
                     STORE_ARGS(STORE_TEXT(id), STORE_TEXT(text)), err);
}

int tally_load(struct store *store, const char *id, const json_t *current, json_t **ret_record,
               struct error *err)
{
    return sum_up(store, id, current, false, ret_record, err);
}
