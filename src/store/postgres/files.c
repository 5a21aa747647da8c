#include "store/postgres/files.h"

#include <libpq-fe.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"

static void add(struct buffer *paths, const char *path)
{
    if (path && *path)
        buffer_append(paths, (struct slice){path, strlen(path) + 1});
}

static void add_options(struct buffer *paths, PQconninfoOption *options)
{
    static const char *const names[] = {"passfile",    "sslcert", "sslkey",
                                        "sslrootcert", "sslcrl",  "sslcrldir"};

    for (const PQconninfoOption *option = options; option && option->keyword; option++)
        for (size_t i = 0; i < ARRAY_SIZE(names); i++)
            if (strcmp(option->keyword, names[i]) == 0)
                add(paths, option->val);
    PQconninfoFree(options);
}

void postgres_list_files(const char *url, struct buffer *paths)
{
    static const char *const in_home[] = {".pgpass", ".pg_service.conf", ".postgresql"};
    const char *home = getenv("HOME");

    add_options(paths, PQconninfoParse(url, NULL));
    add_options(paths, PQconndefaults()); /* from PG* variables, and $PGSERVICE's section */
    add(paths, getenv("PGSERVICEFILE"));
    add(paths, getenv("PGSYSCONFDIR"));
    for (size_t i = 0; home && i < ARRAY_SIZE(in_home); i++) {
        _auto_free_ char *path = xasprintf("%s/%s", home, in_home[i]);
        if (access(path, R_OK) == 0)
            add(paths, path);
    }
}
