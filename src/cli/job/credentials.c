#include "cli/job/credentials.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

#include "base/file.h"

#define KEY_FILE_MAX (64 * 1024)

static const char *const harmless[] = {"*.example", "*.sample", "*.template",
                                       "*.dist",    "*.pub",    NULL};

static const char *const suspect[] = {
    ".env",         ".env.*",
    "*.env",        ".envrc",
    ".ssh",         ".gnupg",
    ".aws",         ".azure",
    ".kube",        ".netrc",
    ".npmrc",       ".pypirc",
    ".pgpass",      ".git-credentials",
    ".vault-token", "credentials.json",
    "id_rsa*",      "id_dsa*",
    "id_ecdsa*",    "id_ed25519*",
    "*.key",        "*.p12",
    "*.pfx",        "*.ppk",
    "*.jks",        "*.keystore",
    "*.kdbx",       "*.tfstate",
    "*.tfstate.*",  NULL,
};

static bool matches(const char *const *patterns, const char *name)
{
    while (*patterns && fnmatch(*patterns, name, FNM_CASEFOLD) != 0)
        patterns++;
    return *patterns;
}

static bool is_private_key(const char *path)
{
    char start[64];
    struct error unreadable; /* whoever reads it next says so */

    return file_read_text(AT_FDCWD, path, start, sizeof start, &unreadable) >= 0 &&
           fnmatch("-----BEGIN *PRIVATE KEY*", start, 0) == 0;
}

bool looks_like_credentials(const char *path, const struct stat *st)
{
    const char *name = basename(path);

    return (matches(suspect, name) && !matches(harmless, name)) ||
           (S_ISREG(st->st_mode) && st->st_size <= KEY_FILE_MAX && is_private_key(path));
}
