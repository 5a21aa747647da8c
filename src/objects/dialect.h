/* The texts of S3: a bucket's URL, a file of credentials, and the XML of replies. No I/O. */
#pragma once

#include "base/buffer.h"

#define S3_CREDENTIAL_SIZE 256

struct s3_location {
    struct slice bucket_url; /* up to the end of the bucket's name */
    struct slice prefix;     /* with no slash at either end; may be empty */
};

struct s3_credentials {
    char id[S3_CREDENTIAL_SIZE], secret[S3_CREDENTIAL_SIZE];
};

/* "http[s]://HOST[:PORT]/BUCKET[/PREFIX]". The result borrows from `url`. */
int s3_parse_location(struct slice url, struct s3_location *ret_location, struct error *err);
/* Lines of NAME=VALUE, as in a shell's or in AWS's own file. No message quotes the text. */
int s3_parse_credentials(struct slice text, struct s3_credentials *credentials, struct error *err);

/* Whether it needs no escaping in a URL's path or in XML. */
bool s3_is_plain(struct slice key);
/* Moves past the next element called `name`, and gives its text with entities undecoded. */
bool s3_take_element(struct slice *xml, const char *name, struct slice *ret_text);
