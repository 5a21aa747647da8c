#include "image/challenge.h"

#include <string.h>

/* Takes a token or a quoted string, and the comma after it. */
static bool take_value(struct slice *cursor, char *value, size_t size)
{
    struct slice taken = {0};
    size_t length = 0;

    if (!slice_take_prefix(cursor, "\"")) {
        slice_take_field(cursor, ',', &taken);
        return slice_copy(slice_trim(taken), value, size);
    }
    while (!slice_take_prefix(cursor, "\"")) {
        slice_take_prefix(cursor, "\\");
        if (length + 1 == size || !slice_take(cursor, 1, &taken))
            return false;
        value[length++] = taken.ptr[0];
    }
    value[length] = '\0';
    slice_take_field(cursor, ',', &taken);
    return true;
}

bool challenge_parse(struct slice text, struct challenge *ret_challenge)
{
    struct challenge challenge = {0};
    char other[sizeof challenge.realm];
    struct slice scheme = {0}, name;

    text = slice_trim(text);
    slice_take_field(&text, ' ', &scheme);
    challenge.wants_token = slice_is_nocase(scheme, "Bearer");
    if (!challenge.wants_token && !slice_is_nocase(scheme, "Basic"))
        return false;

    while (challenge.wants_token && slice_take_until(&text, '=', &name)) {
        bool is_service = slice_is_nocase(slice_trim(name), "service");
        char *value = slice_is_nocase(slice_trim(name), "realm") ? challenge.realm : other;

        if (is_service ? !take_value(&text, challenge.service, sizeof challenge.service)
                       : !take_value(&text, value, sizeof other))
            return false;
    }
    if (challenge.wants_token && !challenge.realm[0])
        return false;
    *ret_challenge = challenge;
    return true;
}
