/* Completion scripts. Each shell finds the command in the words typed so far, and offers its
 * options, or else the words that may follow. */
#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "base/slice.h"
#include "cli/help.h"

/* One word of a command's name, at its place in the tree of commands. */
struct word {
    struct slice group; /* empty for a first word */
    struct slice text;
    const char *summary;
};

struct catalog {
    struct command_list commands;
    size_t word_count;
    struct word words[2 * COMMANDS_MAX];
};

static void add_word(struct catalog *catalog, struct word word)
{
    for (const struct word *w = catalog->words; w < catalog->words + catalog->word_count; w++)
        if (slice_equal(w->group, word.group) && slice_equal(w->text, word.text))
            return;
    catalog->words[catalog->word_count++] = word;
}

static void catalog_fill(struct catalog *catalog, const struct command_section *sections)
{
    for (; sections->title; sections++)
        command_list_add(&catalog->commands, sections);

    for (size_t i = 0; i < catalog->commands.count; i++) {
        const struct command *command = catalog->commands.items[i];
        struct slice name = slice_of(command->name), group = {0};
        if (slice_take_until(&name, ' ', &group))
            add_word(catalog, (struct word){.text = group, .summary = "A group of commands"});
        add_word(catalog, (struct word){group, name, command->summary});
    }
}

/* For the inside of single quotes. A backslash goes before each of `special`. */
static void print_quoted(const char *text, const char *special)
{
    for (; text && *text; text++) {
        if (*text == '\'')
            fputs("'\\''", stdout);
        else
            printf("%s%c", strchr(special, *text) ? "\\" : "", *text);
    }
}

static void print_bash(const struct catalog *catalog)
{
    puts("_areia() {\n"
         "    local typed=\"${COMP_WORDS[*]:1:COMP_CWORD-1} \" now=${COMP_WORDS[COMP_CWORD]}\n"
         "    local words=() options=");
    for (const struct word *w = catalog->words; w < catalog->words + catalog->word_count; w++)
        printf("    [[ $typed == '%.*s ' ]] && words+=(%.*s)\n", SLICE_ARG(w->group),
               SLICE_ARG(w->text));
    puts("    case $typed in\n    ' ') options=--version ;;");
    for (size_t i = 0; i < catalog->commands.count; i++) {
        struct flat_options flat = {0};
        options_flatten(catalog->commands.items[i]->options, &flat);
        printf("    '%s '*) options='", catalog->commands.items[i]->name);
        for (size_t j = 0; j < flat.count; j++)
            printf(" --%s", flat.items[j].name);
        puts("' ;;");
    }
    puts("    esac\n"
         "    [[ $now == -* ]] && words=(\"$options --help\")\n"
         "    mapfile -t COMPREPLY < <(compgen -W \"${words[*]}\" -- \"$now\")\n"
         "}\n"
         "complete -o default -F _areia areia");
}

static void print_zsh_command(const struct command *command)
{
    struct flat_options flat = {0};
    int depth = strchr(command->name, ' ') ? 2 : 1;

    printf("    '%s '*)\n        shift %d words; (( CURRENT -= %d ))\n        _arguments -S",
           command->name, depth, depth);
    options_flatten(command->options, &flat);
    for (const struct option_spec *spec = flat.items; spec < flat.items + flat.count; spec++) {
        printf(" \\\n            '%s--%s[", spec->kind == OPTION_LIST ? "*" : "", spec->name);
        print_quoted(spec->help, "[]\\");
        if (spec->kind == OPTION_FLAG)
            fputs("]'", stdout);
        else
            printf("]:%s:%s'", spec->name, spec->kind == OPTION_PATH ? "_files" : " ");
    }
    puts(" \\\n            '--help[Show help]' '*:argument:_files'\n        return ;;");
}

static void print_zsh(const struct catalog *catalog)
{
    puts("#compdef areia\n"
         "_areia() {\n"
         "    local typed=\"${words[2,CURRENT-1]} \"\n"
         "    local -a commands\n"
         "    case $typed in");
    for (size_t i = 0; i < catalog->commands.count; i++)
        print_zsh_command(catalog->commands.items[i]);
    puts("    esac");
    for (const struct word *w = catalog->words; w < catalog->words + catalog->word_count; w++) {
        printf("    [[ $typed == '%.*s ' ]] && commands+=('%.*s:", SLICE_ARG(w->group),
               SLICE_ARG(w->text));
        print_quoted(w->summary, "");
        puts("')");
    }
    puts("    _describe command commands\n"
         "}\n"
         "if [[ $funcstack[1] == _areia ]]; then _areia \"$@\"; else compdef _areia areia; fi");
}

static void print_fish_command(const struct command *command)
{
    struct flat_options flat = {0};

    options_flatten(command->options, &flat);
    for (const struct option_spec *spec = flat.items; spec < flat.items + flat.count; spec++) {
        printf("complete -c areia -n '__areia_typed \"%s *\"' -l %s", command->name, spec->name);
        if (spec->letter)
            printf(" -s %c", spec->letter);
        if (spec->kind != OPTION_FLAG)
            fputs(spec->kind == OPTION_PATH ? " -r" : " -x", stdout);
        fputs(" -d '", stdout);
        print_quoted(spec->help, "\\");
        puts("'");
    }
}

static void print_fish(const struct catalog *catalog)
{
    puts("function __areia_typed\n"
         "    set -l words (commandline -opc)\n"
         "    string match -q -- $argv[1] \"$words[2..] \"\n"
         "end\n"
         "complete -c areia -s h -l help -d 'Show help'");
    for (const struct word *w = catalog->words; w < catalog->words + catalog->word_count; w++) {
        printf("complete -c areia -f -n '__areia_typed \"%.*s \"' -a %.*s -d '",
               SLICE_ARG(w->group), SLICE_ARG(w->text));
        print_quoted(w->summary, "\\");
        puts("'");
    }
    for (size_t i = 0; i < catalog->commands.count; i++)
        print_fish_command(catalog->commands.items[i]);
}

int completions_print(const struct command_section *sections, const char *shell, struct error *err)
{
    _auto_free_ struct catalog *catalog = xcalloc(1, sizeof *catalog);

    catalog_fill(catalog, sections);
    if (strcmp(shell, "bash") == 0)
        print_bash(catalog);
    else if (strcmp(shell, "zsh") == 0)
        print_zsh(catalog);
    else if (strcmp(shell, "fish") == 0)
        print_fish(catalog);
    else
        return fail(err, -EINVAL, "no completions for '%s'; choose bash, zsh or fish", shell);
    return 0;
}
