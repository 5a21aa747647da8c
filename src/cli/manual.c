/* The command tables as a manual page. */
#include "base/slice.h"
#include "cli/config.h"
#include "cli/help.h"

static void print_escaped(struct slice text)
{
    for (size_t i = 0; i < text.len; i++) {
        if (text.ptr[i] == '-')
            fputs("\\-", stdout);
        else if (text.ptr[i] == '\\')
            fputs("\\e", stdout);
        else
            putchar(text.ptr[i]);
    }
}

/* The zero-width character keeps a line that starts with "." from being a request. */
static void print_lines(const char *text)
{
    for (struct slice rest = slice_of(text), line; slice_take_field(&rest, '\n', &line);) {
        fputs(slice_starts_with(line, " ") ? ".br\n\\&" : "\\&", stdout);
        print_escaped(line);
        fputs(slice_starts_with(line, " ") ? "\n.br\n" : "\n", stdout);
    }
}

static void print_option(const struct option_spec *spec)
{
    fputs(".TP\n\\fB", stdout);
    if (spec->letter)
        printf("\\-%c, ", spec->letter);
    fputs("\\-\\-", stdout);
    print_escaped(slice_of(spec->name));
    if (spec->kind != OPTION_FLAG)
        printf(" \\fI%s", spec->placeholder ?: "VALUE");
    puts("\\fR");
    print_lines(spec->help);
    if (spec->kind == OPTION_LIST)
        puts("(repeatable)");
    if (spec->fallback)
        printf("[%s]\n", spec->fallback);
}

static void print_command(const struct command *command)
{
    struct flat_options flat = {0};

    printf(".SS \"areia %s %s\"\n", command->name, command->arguments ?: "");
    print_lines(command->summary);
    if (command->details) {
        puts(".PP");
        print_lines(command->details);
    }
    options_flatten(command->options, &flat);
    for (size_t i = 0; i < flat.count; i++)
        print_option(&flat.items[i]);
}

void manual_print(const struct command_section *sections)
{
    puts(".TH AREIA 1 \"\" \"Areia " AREIA_VERSION "\"\n"
         ".SH NAME\nareia \\- run code in isolated sandboxes, with the E2B API\n"
         ".SH SYNOPSIS\n.B areia\n.I COMMAND\n.RI [ OPTIONS ]");
    for (const struct command_section *section = sections; section->title; section++) {
        struct command_list list = {0};

        command_list_add(&list, section);
        printf(".SH \"%s\"\n", section->title);
        for (size_t i = 0; i < list.count; i++)
            print_command(list.items[i]);
    }
    puts(".SH ENVIRONMENT\n"
         "Clients read the E2B_* variables that \\fBareia env\\fR prints.\n"
         "AREIA_MAX_SANDBOXES stands for the server's \\-\\-max\\-sandboxes, and so on.\n"
         ".SH FILES\n.TP\n" CONFIG_DEFAULT_PATH "\n"
         "Options of \\fBareia serve\\fR, as lines of NAME = VALUE.\n" CONFIG_VARIABLE
         " names another file.\n"
         ".TP\n/usr/share/doc/areia/\nThe whole manual.");
}
