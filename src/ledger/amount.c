#include "ledger/amount.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#define DECIMALS 6

static int fail_too_large(struct error *err)
{
    return fail(err, -EINVAL, "an amount must be below %" PRId64 " credits",
                (AMOUNT_MAX + 1) / CREDIT);
}

int amount_parse(struct slice text, int64_t *ret_amount, struct error *err)
{
    int64_t amount = 0, place = CREDIT;
    bool has_point = false, has_digit = false;

    text = slice_trim(text);
    for (size_t i = 0; i < text.len; i++) {
        int64_t digit = text.ptr[i] - '0';

        if (text.ptr[i] == '.' && !has_point) {
            has_point = true;
            continue;
        }
        /* "1,000" is one credit in half of the world, and a thousand in the other. */
        if (text.ptr[i] == ',')
            return fail(err, -EINVAL,
                        "write an amount with a decimal point and no comma, such as 1250.50");
        has_digit = digit >= 0 && digit <= 9;
        if (!has_digit)
            break;
        if (has_point && (place /= 10) == 0 && digit)
            return fail(err, -EINVAL, "an amount has at most %d decimals", DECIMALS);

        amount = (has_point ? amount : 10 * amount) + digit * place;
        if (amount > AMOUNT_MAX)
            return fail_too_large(err);
    }
    if (!has_digit)
        return fail(err, -EINVAL,
                    "an amount is a number of credits with no sign or unit, such as 10 or 0.25");
    *ret_amount = amount;
    return 0;
}

int amount_read(const json_t *object, const char *key, int64_t *amount, struct error *err)
{
    const json_t *value = json_field(object, key);
    struct slice text = json_slice(value);
    char digits[AMOUNT_TEXT_SIZE];

    if (!value)
        return 0;
    if (json_is_number(value)) {
        (void)snprintf(digits, sizeof digits, "%.*f", DECIMALS, json_number_value(value));
        text = slice_of(digits);
    }
    return amount_parse(text, amount, err) < 0 ? fail_context(err, "'%s'", key) : 1;
}

char *amount_format(int64_t amount, char text[static AMOUNT_TEXT_SIZE])
{
    int length = snprintf(text, AMOUNT_TEXT_SIZE, "%s%jd.%0*jd", amount < 0 ? "-" : "",
                          imaxabs(amount / CREDIT), DECIMALS, imaxabs(amount % CREDIT));

    while (text[length - 1] == '0')
        length--;
    text[length - (text[length - 1] == '.')] = '\0';
    return text;
}

json_t *amount_to_json(int64_t amount)
{
    return amount % CREDIT ? json_real((double)amount / CREDIT) : json_integer(amount / CREDIT);
}

int64_t amount_cost(int64_t count, int64_t price, int64_t per)
{
    __int128 cost = ((__int128)MAX(count, 0) * price + per - 1) / per;

    return (int64_t)MIN(cost, AMOUNT_MAX);
}

int64_t amount_buys(int64_t amount, int64_t price, int64_t per)
{
    __int128 count = price ? (__int128)MAX(amount, 0) * per / price : INT64_MAX;

    return (int64_t)MIN(count, INT64_MAX);
}
