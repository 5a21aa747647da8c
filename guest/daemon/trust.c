#include "daemon/trust.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"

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

static int append(const char *path, struct slice pem, struct error *err)
{
    _auto_free_ char *copy = xstrdup(path);
    _auto_free_ char *lines = xasprintf("\n%.*s\n", SLICE_ARG(pem));

    int r = directory_make(dirname(copy), 0755, err);
    if (r < 0)
        return r;
    _auto_close_ int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
    if (fd < 0)
        return fail_errno(err, "open %s", path);
    r = fd_write_all(fd, slice_of(lines), NO_DEADLINE);
    return r < 0 ? fail_code(err, r, "write %s", path) : 0;
}

int trust_authorities(struct slice pem, struct environment *variables, struct error *err)
{
    int r = append(SYSTEM_BUNDLE, pem, err);
    if (r >= 0)
        r = append(OWN_BUNDLE, pem, err);

    for (size_t i = 0; r >= 0 && i < ARRAY_SIZE(settings); i++) {
        const char *path = environment_get(variables, settings[i].name);
        if (!path)
            environment_set(variables, settings[i].name, settings[i].path);
        else if (strcmp(path, SYSTEM_BUNDLE) != 0)
            r = append(path, pem, err);
    }
    return r;
}
