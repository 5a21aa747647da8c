#include "job/language.h"

#include <string.h>
#include <strings.h>

#include "base/memory.h"

#define DEFAULT_TEMPLATE "code-interpreter-v1"
#define FULL_TEMPLATE "code-interpreter-full"

static const struct job_language languages[] = {
    {"python", {"py"}, DEFAULT_TEMPLATE},
    {"executable", {"bin"}, DEFAULT_TEMPLATE, "[ -x \"$1\" ] || chmod +x \"$1\" && exec \"$@\""},
    {"javascript", {"js", "mjs", "cjs"}, DEFAULT_TEMPLATE, "exec node \"$@\""},
    {"typescript", {"ts", "mts"}, DEFAULT_TEMPLATE},
    {"bash", {"sh"}, DEFAULT_TEMPLATE, "exec bash \"$@\""},
    {"r", {"r"}, FULL_TEMPLATE},
    {"java", {"java"}, FULL_TEMPLATE},
};

const struct job_language *const job_python = &languages[0], *const job_executable = &languages[1];

const struct job_language *job_language_find(const char *word)
{
    for (size_t i = 0; i < ARRAY_SIZE(languages); i++) {
        if (strcasecmp(word, languages[i].name) == 0)
            return &languages[i];
        for (const char *const *extension = languages[i].extensions; *extension; extension++)
            if (strcasecmp(word, *extension) == 0)
                return &languages[i];
    }
    return NULL;
}

const struct job_language *job_language_of(const char *path)
{
    const char *dot = strrchr(path, '.');

    return dot ? job_language_find(dot + 1) : NULL;
}
