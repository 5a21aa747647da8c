/* The routes that list a team's sandboxes. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "api/query.h"
#include "api/render.h"
#include "api/route.h"
#include "sandbox/request.h"

/* The oldest route has no pages. */
#define UNPAGED_METADATA_MAX (8 * MIB)

struct listing {
    struct record_filter filter;
    struct record_position position;
    struct template_reference template;
    int64_t limit;
};

static int read_states(const json_t *query, bool knows_ended, struct record_filter *filter,
                       struct error *err)
{
    struct slice states = json_slice(json_field(query, "state"));

    filter->running = filter->paused = states.len == 0;
    for (struct slice state; slice_take_field(&states, ',', &state);) {
        if (slice_is(state, "running"))
            filter->running = true;
        else if (slice_is(state, "ended") && knows_ended)
            filter->ended = true;
        else if (slice_is(state, "paused"))
            filter->paused = true;
        else
            return fail(err, -EINVAL, "'state' takes running%s",
                        knows_ended ? ", paused and ended" : " and paused");
    }
    return 0;
}

static int read_position(const json_t *query, struct record_position *position, struct error *err)
{
    struct slice token = json_slice(json_field(query, "nextToken")), time;

    if (token.len == 0)
        return 0;
    if (!slice_take_until(&token, '-', &time) ||
        !slice_to_int(time, 0, INT64_MAX, &position->started_unix_ms) ||
        token.len != SANDBOX_ID_SIZE - 1 || !slice_copy(token, position->id, sizeof position->id))
        return fail(err, -EINVAL, "'nextToken' is not one that this server gave");
    return 0;
}

static int read_listing(const json_t *query, bool knows_ended, struct listing *listing,
                        struct error *err)
{
    struct record_filter *filter = &listing->filter;
    const char *template = "";

    if (read_states(query, knows_ended, filter, err) < 0 ||
        query_read_pairs(query, "metadata", filter->metadata, err) < 0 ||
        query_read_time(query, "startedAfter", &filter->started_from_unix_ms, err) < 0 ||
        query_read_choice(query, "order", "desc", "asc", &filter->oldest_first, err) < 0 ||
        json_read_int(query, "limit", 1, API_PAGE_MAX, &listing->limit, err) < 0 ||
        json_read_text(query, "template", &template, err) < 0 ||
        read_position(query, &listing->position, err) < 0)
        return err->code;

    if (*template && template_reference_parse(template, &listing->template, err) < 0)
        filter->running = filter->paused = filter->ended = false;
    filter->template_name = listing->template.name;
    return 0;
}

static int list(struct api_call *call, int64_t default_limit, bool knows_ended, struct error *err)
{
    _auto_json_ json_t *pairs = json_object();
    struct listing listing = {
        .filter = {.team_id = call->team.id, .metadata = pairs},
        .limit = default_limit,
    };
    size_t metadata_size = 0;

    int r = read_listing(call->query, knows_ended, &listing, err);
    if (r < 0)
        return r;

    call->reply = json_array();
    for (int64_t count = 0;; count++) {
        _auto_record_ struct record record = {0};
        struct record_position last = listing.position;

        r = record_next(call->store, &listing.filter, &listing.position, &record, err);
        if (r <= 0)
            return r;
        if (count == listing.limit) {
            (void)snprintf(call->next_token, sizeof call->next_token, "%" PRId64 "-%s",
                           last.started_unix_ms, last.id);
            return 0;
        }
        metadata_size += json_dumpb(record.metadata, NULL, 0, JSON_COMPACT);
        if (count >= API_PAGE_MAX && metadata_size > UNPAGED_METADATA_MAX)
            return fail(err, -EINVAL, "too much for one reply; page through /v2/sandboxes");
        json_array_append_new(call->reply, render_record(&record));
    }
}

static int list_v1(struct api_call *call, struct error *err)
{
    json_object_set_new(call->query, "state", json_string("running")); /* it knows no other */
    return list(call, INT64_MAX, false, err);
}

static int list_v2(struct api_call *call, struct error *err)
{
    return list(call, API_PAGE_MAX, false, err);
}

static int list_with_ended(struct api_call *call, struct error *err)
{
    return list(call, API_PAGE_MAX, true, err);
}

const struct api_route listing_routes[] = {
    {"GET", "/sandboxes", 200, list_v1},
    {"GET", "/v2/sandboxes", 200, list_v2},
    {"GET", "/areia/v1/sandboxes", 200, list_with_ended},
    {0},
};
