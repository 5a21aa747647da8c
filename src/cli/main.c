/* Finds the command that was typed, parses its options, runs it and reports its failure. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/suggest.h"
#include "cli/config.h"
#include "cli/help.h"

#define EXIT_USAGE 2

extern const struct command run_commands[], sandbox_commands[], pausing_commands[], exec_commands[],
    secret_commands[], serve_commands[], doctor_commands[], admin_commands[], template_commands[],
    vault_commands[], node_commands[], drain_commands[], workspace_commands[], receipt_commands[],
    backup_commands[], monitoring_commands[], uninstall_commands[], credit_commands[],
    mcp_commands[], model_commands[], ask_commands[], task_commands[], open_commands[];

static int run_completions(const void *settings, char **args, struct error *err);
static int run_manual(const void *settings, char **args, struct error *err);

static const struct command own_commands[] = {
    {
        .name = "completions",
        .arguments = "bash|zsh|fish",
        .summary = "Print a completion script for a shell",
        .details = "For the current shell:\n"
                   "  source <(areia completions bash)\n"
                   "  source <(areia completions zsh)\n"
                   "  areia completions fish | source",
        .min_arguments = 1,
        .max_arguments = 1,
        .run = run_completions,
    },
    {"manual-page", .run = run_manual},
    {0},
};

static const struct command_section sections[] = {
    {"Use sandboxes",
     {run_commands, exec_commands, sandbox_commands, pausing_commands, secret_commands,
      mcp_commands, open_commands}},
    {"Have a model do it", {ask_commands, task_commands}},
    {"Keep and review work", {workspace_commands, receipt_commands}},
    {"Run a server", {serve_commands, doctor_commands, monitoring_commands, uninstall_commands}},
    {"Manage a server", {admin_commands, template_commands, vault_commands, backup_commands}},
    {"Run a cluster", {node_commands, drain_commands}},
    {"Offer models", {model_commands}},
    {"Meter usage", {credit_commands}},
    {"Other", {own_commands}},
    {0},
};

static char **original_arguments;

char *const *command_original_arguments(void)
{
    return original_arguments;
}

static int run_completions(const void *settings, char **args, struct error *err)
{
    (void)settings;
    return completions_print(sections, args[0], err);
}

static int run_manual(const void *settings, char **args, struct error *err)
{
    (void)settings, (void)args, (void)err;
    manual_print(sections);
    return 0;
}

static size_t count_arguments(char *const *args)
{
    size_t count = 0;

    while (args[count])
        count++;
    return count;
}

/* How many of `args` the command's name takes up, or 0 if they do not start with it. */
static size_t match_name(const struct command *command, char *const *args)
{
    const char *space = strchr(command->name, ' ');

    if (!space)
        return strcmp(command->name, args[0]) == 0 ? 1 : 0;
    return command_in_group(command, args[0]) && args[1] && strcmp(space + 1, args[1]) == 0 ? 2 : 0;
}

static const struct command *find_command(char *const *args)
{
    for (const struct command_section *section = sections; section->title; section++)
        for (size_t i = 0; i < ARRAY_SIZE(section->tables); i++)
            for (const struct command *entry = section->tables[i]; entry && entry->name; entry++)
                if (match_name(entry, args))
                    return entry;
    return NULL;
}

static bool is_help(const char *arg)
{
    return strcmp(arg, "--help") == 0 || strcmp(arg, "-h") == 0;
}

/* `args` names a group of commands, or nothing that we know. */
static int explain_unknown(char *const *args, bool help)
{
    struct command_list list = {0};
    bool group = false;

    for (const struct command_section *section = sections; section->title; section++)
        command_list_add(&list, section);
    for (size_t i = 0; i < list.count; i++)
        group = group || command_in_group(list.items[i], args[0]);
    if (group && (!args[1] || args[1][0] == '-')) {
        help_print_commands(help ? stdout : stderr, sections, args[0]);
        return help ? EXIT_SUCCESS : EXIT_USAGE;
    }

    _auto_free_ char *two_words = xasprintf("%s %s", args[0], args[1] ? args[1] : "");
    struct suggestion one = {.typed = args[0]}, two = {.typed = two_words};
    for (size_t i = 0; i < list.count; i++) {
        const char *name = list.items[i]->name;
        suggestion_consider(strchr(name, ' ') ? &two : &one, name);
    }
    const char *best = group || !one.best ? two.best : one.best;
    fprintf(stderr, "areia: unknown command '%s'", group ? two_words : args[0]);
    if (best)
        fprintf(stderr, "; did you mean '%s'?", best);
    fprintf(stderr, "\nRun 'areia %s%s--help' for the list.\n", group ? args[0] : "",
            group ? " " : "");
    return EXIT_USAGE;
}

static int parse_arguments(const struct command *command, void *settings, char **args,
                           struct error *err)
{
    int r = options_parse(command->options, settings, args, command->verbatim_after, err);
    if (r != 0)
        return r;

    size_t count = count_arguments(args);
    if (count < command->min_arguments)
        return fail(err, -EINVAL, "an argument is missing");
    if (count > command->max_arguments)
        return fail(err, -EINVAL, "too many arguments: %zu, and the most is %zu", count,
                    command->max_arguments);
    return 0;
}

static int run_command(const struct command *command, char **typed)
{
    _auto_free_ char **args = NULL;
    _auto_free_ void *settings = xcalloc(1, command->settings_size + 1);
    struct error err = {0};

    original_arguments = typed;
    if (config_expand(serve_commands->options, command->options, typed, &args, &err) < 0) {
        fprintf(stderr, "areia %s: %s\n", command->name, err.message);
        return EXIT_USAGE;
    }
    int r = parse_arguments(command, settings, args, &err);
    if (r == OPTIONS_HELP) {
        help_print_command(stdout, command);
        return EXIT_SUCCESS;
    }
    if (r < 0) {
        fprintf(stderr, "areia %s: %s\n", command->name, err.message);
        help_print_usage(stderr, command);
        return EXIT_USAGE;
    }

    int status = command->run(settings, args, &err);
    if (fflush(stdout) != 0 && status == 0)
        status = fail_errno(&err, "write the output");
    if (status >= 0)
        return status;
    fprintf(stderr, "areia %s: %s\n", command->name, err.message);
    return EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        help_print_commands(stderr, sections, NULL);
        return EXIT_USAGE;
    }
    if (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "version") == 0) {
        puts("areia " AREIA_VERSION);
        return EXIT_SUCCESS;
    }

    bool help = is_help(argv[1]) || strcmp(argv[1], "help") == 0;
    char **args = argv + (help ? 2 : 1);
    if (!args[0]) {
        help_print_commands(stdout, sections, NULL);
        return EXIT_SUCCESS;
    }

    const struct command *command = find_command(args);
    if (!command)
        return explain_unknown(args, help || (args[1] && is_help(args[1])));
    if (!help)
        return run_command(command, args + match_name(command, args));
    help_print_command(stdout, command);
    return EXIT_SUCCESS;
}
