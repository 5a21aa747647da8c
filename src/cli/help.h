/* What follows from the command tables: help, and completion for shells. */
#pragma once

#include <stdio.h>

#include "cli/command.h"

/* Commands that help lists together. An array of them ends with an entry of zeroes. */
struct command_section {
    const char *title;
    const struct command *tables[8];
};

/* With a `group` such as "team", lists its commands alone. */
void help_print_commands(FILE *out, const struct command_section *sections, const char *group);
void help_print_usage(FILE *out, const struct command *command);
void help_print_command(FILE *out, const struct command *command);

void manual_print(const struct command_section *sections);
int completions_print(const struct command_section *sections, const char *shell, struct error *err);

#define COMMANDS_MAX 128

struct command_list {
    size_t count;
    const struct command *items[COMMANDS_MAX];
};

/* Appends the section's commands that are not hidden. */
void command_list_add(struct command_list *list, const struct command_section *section);
/* Whether the command's name is `group` and a second word. */
bool command_in_group(const struct command *command, const char *group);
