/* Credits are counted in millionths, in an int64_t, and never pass through floating point. */
#pragma once

#include "base/json.h"

#define CREDIT INT64_C(1000000)
/* Of an amount, a price or a balance. A double, and so JSON, keeps that many digits exactly. */
#define AMOUNT_DIGITS 15
#define AMOUNT_MAX (1000000000 * CREDIT - 1)
#define AMOUNT_TEXT_SIZE 24

/* Reads "12", "0.5" or ".5". -EINVAL says what is wrong with anything else. */
int amount_parse(struct slice text, int64_t *ret_amount, struct error *err);
/* As json_read_int(), for a number of credits, or a string that amount_parse() takes. */
int amount_read(const json_t *object, const char *key, int64_t *amount, struct error *err);

/* Exact, without trailing zeroes. Returns `text`. */
char *amount_format(int64_t amount, char text[static AMOUNT_TEXT_SIZE]);
#define AMOUNT_TEXT(amount) amount_format((amount), (char[AMOUNT_TEXT_SIZE]){0})
/* A number of credits, for display. */
json_t *amount_to_json(int64_t amount);

/* What `count` units cost at `price` for `per` of them: rounded up, and at most AMOUNT_MAX. */
int64_t amount_cost(int64_t count, int64_t price, int64_t per);
/* How many units `amount` pays for, rounded down. INT64_MAX if they are free. */
int64_t amount_buys(int64_t amount, int64_t price, int64_t per);
