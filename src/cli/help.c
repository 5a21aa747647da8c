#include "cli/help.h"

#include <assert.h>
#include <string.h>

#include "base/memory.h"
#include "base/slice.h"

#define LINE_WIDTH 100
#define COMMAND_COLUMN 20
#define OPTION_COLUMN 30

void command_list_add(struct command_list *list, const struct command_section *section)
{
    for (size_t i = 0; i < ARRAY_SIZE(section->tables); i++) {
        for (const struct command *entry = section->tables[i]; entry && entry->name; entry++) {
            assert(list->count < COMMANDS_MAX);
            if (entry->summary)
                list->items[list->count++] = entry;
        }
    }
}

bool command_in_group(const struct command *command, const char *group)
{
    struct slice name = slice_of(command->name), first;

    return slice_take_until(&name, ' ', &first) && slice_is(first, group);
}

/* Breaks lines between words. The cursor stands at `indent`, and so do further lines. */
static void print_wrapped(FILE *out, struct slice text, int indent)
{
    while (text.len > (size_t)(LINE_WIDTH - indent)) {
        struct slice line;
        const char *space = memrchr(text.ptr, ' ', (size_t)(LINE_WIDTH - indent));
        if (!space || !slice_take(&text, (size_t)(space - text.ptr), &line))
            break;
        slice_take_prefix(&text, " ");
        fprintf(out, "%.*s\n%*s", SLICE_ARG(line), indent, "");
    }
    fprintf(out, "%.*s\n", SLICE_ARG(text));
}

static void print_row(FILE *out, const char *term, const char *description, int column)
{
    int used = fprintf(out, "  %s", term);

    if (used + 2 > column) {
        fputc('\n', out);
        used = 0;
    }
    fprintf(out, "%*s", column - used, "");
    print_wrapped(out, slice_of(description), column);
}

void help_print_commands(FILE *out, const struct command_section *sections, const char *group)
{
    if (group)
        fprintf(out, "Usage: areia %s COMMAND [OPTIONS]\n\n", group);
    else
        fputs("Areia runs code in isolated sandboxes, and speaks the E2B API.\n\n"
              "Usage: areia COMMAND [OPTIONS]\n",
              out);

    for (const struct command_section *section = sections; section->title; section++) {
        struct command_list list = {0};
        command_list_add(&list, section);
        if (!group)
            fprintf(out, "\n%s:\n", section->title);
        for (size_t i = 0; i < list.count; i++)
            if (!group || command_in_group(list.items[i], group))
                print_row(out, list.items[i]->name, list.items[i]->summary, COMMAND_COLUMN);
    }
    fputs("\nRun 'areia COMMAND --help' for a command's options.\n", out);
}

void help_print_usage(FILE *out, const struct command *command)
{
    fprintf(out, "Usage: areia %s%s%s%s\n", command->name, command->options ? " [OPTIONS]" : "",
            command->arguments ? " " : "", command->arguments ? command->arguments : "");
}

static void print_option(FILE *out, const struct option_spec *spec)
{
    const char letter[] = {'-', spec->letter, ',', '\0'};
    const char *placeholder = spec->placeholder ? spec->placeholder : "VALUE";
    bool flag = spec->kind == OPTION_FLAG;

    _auto_free_ char *term = xasprintf("%3s --%s%s%s", spec->letter ? letter : "", spec->name,
                                       flag ? "" : " ", flag ? "" : placeholder);
    _auto_free_ char *fallback = spec->fallback ? xasprintf(" [%s]", spec->fallback) : xstrdup("");
    _auto_free_ char *description =
        xasprintf("%s%s%s", spec->help ? spec->help : "",
                  spec->kind == OPTION_LIST ? " (repeatable)" : "", fallback);
    print_row(out, term, description, OPTION_COLUMN);
}

void help_print_command(FILE *out, const struct command *command)
{
    struct flat_options flat = {0};

    help_print_usage(out, command);
    if (command->summary)
        fprintf(out, "\n%s\n", command->summary);
    if (command->details)
        fputc('\n', out);
    for (struct slice rest = slice_of(command->details), line;
         slice_take_field(&rest, '\n', &line);)
        print_wrapped(out, line, 0);

    fputs("\nOptions:\n", out);
    options_flatten(command->options, &flat);
    for (size_t i = 0; i < flat.count; i++)
        print_option(out, &flat.items[i]);
    print_row(out, "-h, --help", "Show this help", OPTION_COLUMN);
}
