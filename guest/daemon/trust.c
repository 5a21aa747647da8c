#include "daemon/trust.h"

#include <fcntl.h>
#include <string.h>

#include "base/fd.h"
#include "daemon/path.h"

#define SYSTEM_BUNDLE "/etc/ssl/certs/ca-certificates.crt"
/* From here update-ca-certificates takes them again whenever it rebuilds the bundle. */
#define OWN_BUNDLE "/usr/local/share/ca-certificates/areia.crt"

static const struct {
    const char *name, *path;
} settings[] = {
    {"SSL_CERT_FILE", SYSTEM_BUNDLE},
    {"REQUESTS_CA_BUNDLE", SYSTEM_BUNDLE},
    {"NODE_EXTRA_CA_CERTS", OWN_BUNDLE},
};

static int append(const char *path, int flags, struct slice pem, struct error *err)
{
    _auto_free_ char *lines = xasprintf("\n%.*s\n", SLICE_ARG(pem));

    _auto_close_ int fd = path_open_file(path, O_WRONLY | O_APPEND | flags, err);
    if (fd < 0)
        return fd;
    int r = fd_write_all(fd, slice_of(lines), 0);
    return r < 0 ? fail_code(err, r, "write %s", path) : 0;
}

static int create_or_append(const char *path, struct slice pem, struct error *err)
{
    static const struct account root;

    int r = path_make_parents(path, &root, err);
    return r < 0 ? r : append(path, O_CREAT, pem, err);
}

int trust_authorities(struct slice pem, struct environment *variables, struct error *err)
{
    struct error ignored;

    if (create_or_append(SYSTEM_BUNDLE, pem, err) < 0 || create_or_append(OWN_BUNDLE, pem, err) < 0)
        return fail_context(err, "caBundle");

    for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
        const char *path = environment_get(variables, settings[i].name);
        if (!path)
            environment_set(variables, settings[i].name, settings[i].path);
        else if (strcmp(path, SYSTEM_BUNDLE) != 0 && strcmp(path, OWN_BUNDLE) != 0)
            append(path, 0, pem, &ignored); /* the tenant may have named one that is not there */
    }
    return 0;
}
