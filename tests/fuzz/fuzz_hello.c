/* The first bytes of a connection: a TLS ClientHello, an HTTP request, or neither. */
#include <assert.h>
#include <string.h>

#include "egress/hello.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct hello whole = hello_parse((struct slice){(const char *)data, size});
    struct hello early = hello_parse((struct slice){(const char *)data, size / 2});
    char name[HOSTNAME_SIZE];

    assert(!whole.name[0] ||
           (hostname_parse(slice_of(whole.name), name) && strcmp(name, whole.name) == 0));
    /* What comes later cannot change a name that was acted on. */
    assert(!early.name[0] || (early.kind == whole.kind && strcmp(early.name, whole.name) == 0));
    return 0;
}
