/* `areia template build`: makes one of the built-in templates and offers it to a server. */
#include <stdio.h>

#include "cli/command.h"
#include "supervisor/payload.h"

struct build_settings {
    struct instance_settings instance;
    const char *cache;
};

static const struct option_spec build_options[] = {
    {OPTION_GROUP, offsetof(struct build_settings, instance), .group = instance_options},
    {OPTION_PATH, offsetof(struct build_settings, cache), "cache", .placeholder = "DIR",
     .fallback = DEFAULT_CACHE, .help = "Where built templates are kept"},
    {0},
};

static int run_build(const void *parsed, char **args, struct error *err)
{
    const struct build_settings *settings = parsed;
    struct instance instance;

    if (instance_open(&settings->instance, true, &instance, err) < 0 ||
        payload_unpack(&instance, err) < 0 ||
        payload_build_templates(&instance, settings->cache, args[0], err) < 0)
        return err->code;
    printf("Template %s is ready.\n", args[0]);
    return 0;
}

const struct command template_commands[] = {
    {
        .name = "template build",
        .arguments = "NAME",
        .summary = "Build a built-in template, unless the cache has it",
        .details = "`areia serve` builds base and code-interpreter-v1 by itself.\n"
                   "code-interpreter-full adds R, Java and the rest of E2B's Python packages.\n"
                   "A server that is running on the same data folder can use it at once.",
        .min_arguments = 1,
        .max_arguments = 1,
        .options = build_options,
        .settings_size = sizeof(struct build_settings),
        .run = run_build,
    },
    {0},
};
