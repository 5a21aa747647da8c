#include "objects/dialect.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define URL_MAX 512

bool s3_is_plain(struct slice key)
{
    for (size_t i = 0; i < key.len; i++)
        if (!isalnum((unsigned char)key.ptr[i]) && !(key.ptr[i] && strchr("-_./", key.ptr[i])))
            return false;
    return true;
}

static bool has_odd_segment(struct slice path)
{
    for (struct slice segment; slice_take_field(&path, '/', &segment);)
        if (segment.len == 0 || slice_is(segment, ".") || slice_is(segment, ".."))
            return true;
    return false;
}

int s3_parse_location(struct slice url, struct s3_location *ret_location, struct error *err)
{
    struct slice host, name;

    while (slice_ends_with(url, "/"))
        url.len--;
    if (url.len > 0 && memchr(url.ptr, '@', url.len))
        return fail(err, -EINVAL,
                    "--object-store must hold no credentials, which any user could read in the "
                    "list of processes; use --object-store-credentials");

    struct slice rest = url;
    if (url.len > URL_MAX ||
        !(slice_take_prefix(&rest, "http://") || slice_take_prefix(&rest, "https://")) ||
        !slice_take_until(&rest, '/', &host) || host.len == 0 || !s3_is_plain(rest) ||
        has_odd_segment(rest) || !slice_take_field(&rest, '/', &name))
        return fail(err, -EINVAL,
                    "--object-store wants http[s]://HOST[:PORT]/BUCKET[/PREFIX], such as "
                    "https://s3.example.com/areia, not '%.*s'",
                    SLICE_ARG(url));
    *ret_location = (struct s3_location){{url.ptr, (size_t)(name.ptr + name.len - url.ptr)}, rest};
    return 0;
}

static struct slice unquoted(struct slice value)
{
    if (value.len >= 2 && (*value.ptr == '"' || *value.ptr == '\'') &&
        value.ptr[value.len - 1] == *value.ptr)
        return (struct slice){value.ptr + 1, value.len - 2};
    return value;
}

int s3_parse_credentials(struct slice text, struct s3_credentials *credentials, struct error *err)
{
    slice_take_prefix(&text, "\xEF\xBB\xBF");
    for (struct slice line, name; slice_take_field(&text, '\n', &line);) {
        line = slice_trim(line);
        slice_take_prefix(&line, "export ");
        if (!slice_take_until(&line, '=', &name))
            continue;

        name = slice_trim(name);
        bool is_id = slice_is_nocase(name, "aws_access_key_id");
        if (!is_id && !slice_is_nocase(name, "aws_secret_access_key"))
            continue;

        char *field = is_id ? credentials->id : credentials->secret;
        if (*field)
            return fail(err, -EINVAL, "it sets %.*s twice; keep one profile", SLICE_ARG(name));
        if (!slice_copy(unquoted(slice_trim(line)), field, S3_CREDENTIAL_SIZE))
            return fail(err, -EINVAL, "its %.*s is too long", SLICE_ARG(name));
    }
    if (!*credentials->id || !*credentials->secret)
        return fail(err, -EINVAL,
                    "it needs the lines AWS_ACCESS_KEY_ID=… and AWS_SECRET_ACCESS_KEY=…, in UTF-8");
    return 0;
}

bool s3_take_element(struct slice *xml, const char *name, struct slice *ret_text)
{
    for (struct slice rest = *xml, before; slice_take_until(&rest, '<', &before);) {
        if (slice_take_prefix(&rest, name) && slice_take_prefix(&rest, ">") &&
            slice_take_until(&rest, '<', ret_text)) {
            *xml = rest;
            return true;
        }
    }
    return false;
}
