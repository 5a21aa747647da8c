#include "supervisor/payload.h"

#include <fcntl.h>
#include <sodium.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/subprocess.h"

/* Weak, so that unit tests link without the archive. */
extern const char areia_payload[] __attribute__((weak)), areia_payload_end[] __attribute__((weak));

static struct slice embedded_archive(void)
{
    return (struct slice){areia_payload, (uintptr_t)areia_payload_end - (uintptr_t)areia_payload};
}

const char *payload_digest(void)
{
    static char text[2 * crypto_generichash_BYTES + 1];
    unsigned char digest[crypto_generichash_BYTES];
    const struct slice archive = embedded_archive();

    if (!*text) {
        crypto_generichash(digest, sizeof digest, (const unsigned char *)archive.ptr, archive.len,
                           NULL, 0);
        sodium_bin2hex(text, sizeof text, digest, sizeof digest);
    }
    return text;
}

int payload_unpack(const struct instance *instance, struct error *err)
{
    _auto_free_ char *stage = xasprintf("%s/stage", instance->run);
    _auto_free_ char *tools = xasprintf("%s/tools", stage);
    _auto_free_ char *digest = xasprintf("%s/" PAYLOAD_DIGEST_FILE, tools);
    const struct slice archive = embedded_archive();

    if (instance_unshare_mounts(err) < 0 || directory_make(stage, 0711, err) < 0)
        return err->code;
    if (mount("areia", stage, "tmpfs", MS_NOSUID | MS_NODEV, "mode=0711") < 0)
        return fail_errno(err, "mount a tmpfs on %s", stage);
    if (directory_make(tools, 0755, err) < 0 ||
        file_replace(digest, slice_of(payload_digest()), 0444, false, err) < 0)
        return err->code;

    _auto_close_ int fd = memfd_create("payload", MFD_CLOEXEC);
    if (fd < 0 || fd_write_all(fd, archive, NO_DEADLINE) < 0 || lseek(fd, 0, SEEK_SET) < 0)
        return fail_errno(err, "copy the payload");
    return subprocess_run((const char *[]){"tar", "-xpf", "-", "-C", tools, NULL}, fd, err);
}

int payload_build_templates(const struct instance *instance, const char *cache, const char *name,
                            struct error *err)
{
    _auto_free_ char *program = xasprintf("%s/stage/tools/templates/build", instance->run);
    _auto_free_ char *links = xasprintf("%s/templates", instance->run);
    const char *argv[] = {program, "--cache", cache, "--link", links, name, NULL};

    if (directory_make(links, 0755, err) < 0 || subprocess_run(argv, -1, err) < 0)
        return fail_context(err, "build the templates");
    return 0;
}
