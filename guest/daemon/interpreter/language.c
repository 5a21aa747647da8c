#include "daemon/interpreter/language.h"

#include <errno.h>

#include "base/slice.h"
#include "contract/guest.h"

#define KERNEL(path) (GUEST_TOOLS "/kernels/" path)
#define ARGV(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Stopping a callback in mid-run leaves Node's stack of asynchronous contexts unbalanced. */
#define NODE                                                                          \
    "node", "--no-force-async-hooks-checks", "--disable-warning=ExperimentalWarning", \
        KERNEL("javascript/main.js")

const struct language languages[] = {
    {"python", "py", ARGV("python3", KERNEL("python/main.py")), .forks_warm = true,
     .listed_from_start = true},
    {"javascript", "js", ARGV(NODE), .listed_from_start = true, .interrupt_by_line = true},
    {"typescript", "ts", ARGV(NODE, "typescript"), .interrupt_by_line = true},
    {"bash", "sh", ARGV("bash", KERNEL("bash/main.sh"))},
    {"r", NULL, ARGV("Rscript", KERNEL("r/main.R"))},
    {"java", NULL,
     ARGV("java", "-XX:+UseSerialGC", "--add-opens=java.base/java.io=ALL-UNNAMED",
          "--add-opens=java.base/java.lang=ALL-UNNAMED",
          "--add-opens=java.base/java.util=ALL-UNNAMED", KERNEL("java/Kernel.java"))},
    {},
};

int language_find(const char *name, const struct language **ret_language, struct error *err)
{
    struct slice wanted = slice_of(name ? name : "python");

    for (const struct language *language = languages; language->name; language++) {
        if (slice_is_nocase(wanted, language->name) ||
            (language->alias && slice_is_nocase(wanted, language->alias))) {
            *ret_language = language;
            return 0;
        }
    }
    return fail(err, -EINVAL,
                "unknown language '%.40s': use python, javascript, typescript, bash, r or java",
                name);
}
