/* What jansson lacks: bounded parsing, and readers whose errors a client can act on. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

#define JSON_DEPTH_MAX 64
#define JSON_REQUEST_VALUES_MAX 50000

#define _auto_json_ _cleanup_(json_decrefp)

/* Any JSON value, nested at most JSON_DEPTH_MAX deep. Strings may hold U+0000, so take them
 * through the readers below. -EINVAL says where the text is wrong, and never quotes it. */
int json_parse(struct slice text, json_t **ret_value, struct error *err);
/* As json_parse(), for an object. Blank text is the empty object. */
int json_parse_object(struct slice text, json_t **ret_object, struct error *err);
/* Before parsing a stranger's text, as two bytes can cost 200: -EFBIG above `max` values. */
int json_check_values(struct slice text, size_t max, struct error *err);
/* Both, with JSON_REQUEST_VALUES_MAX. */
int json_parse_request(struct slice text, json_t **ret_object, struct error *err);
/* Blanks out what the members of the outermost value contain, so that it costs nothing to parse. */
void json_empty_nested(struct buffer *text);

/* Appends the compact form, which has no line breaks. False if it passes the ceiling. */
bool json_append(struct buffer *buffer, const json_t *value);
/* The compact form, to be freed. */
char *json_to_text(const json_t *value);

/* A string of any bytes: what is not UTF-8 becomes U+FFFD. */
json_t *json_from_bytes(struct slice bytes);
/* A string's bytes. Empty for any other value. */
struct slice json_slice(const json_t *string);
/* An RFC 3339 string. */
json_t *json_from_time(int64_t unix_ms);

/* The member `key`, or NULL if it is absent or null, or if `object` is not an object. */
json_t *json_field(const json_t *object, const char *key);
/* -EINVAL unless json_field() finds the member. */
int json_require(const json_t *object, const char *key, struct error *err);

/* Each reader returns 1 and sets *value, returns 0 for an absent or null member and leaves the
 * caller's default there, or returns -EINVAL with a message that names the member.
 * Strings, objects and arrays are borrowed from `object`. */
int json_read_bool(const json_t *object, const char *key, bool *value, struct error *err);
/* Also takes 3.0, and "3" as proto3 writes 64-bit numbers. */
int json_read_int(const json_t *object, const char *key, int64_t min, int64_t max, int64_t *value,
                  struct error *err);
/* A string without NUL. */
int json_read_text(const json_t *object, const char *key, const char **value, struct error *err);
/* Any string. */
int json_read_slice(const json_t *object, const char *key, struct slice *value, struct error *err);
int json_read_object(const json_t *object, const char *key, json_t **value, struct error *err);
int json_read_array(const json_t *object, const char *key, json_t **value, struct error *err);
/* An array, and an object, of strings without NUL. */
int json_read_text_list(const json_t *object, const char *key, json_t **value, struct error *err);
int json_read_text_map(const json_t *object, const char *key, json_t **value, struct error *err);
