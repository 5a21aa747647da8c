/* The programs behind one MCP server: its clone, its installation and itself. */
#pragma once

#include <sys/types.h>

#include "formats/mcp_recipe.h"

#define LOG_FOLDER "/var/log/" MCP_GATEWAY_NAME

/* Clones the repository unless it is there, and runs the install command. */
int program_install(const struct mcp_recipe *recipe, int64_t deadline, struct error *err);
/* Starts the server as the leader of a process group. Our end of its input does not block. */
int program_start(const struct mcp_recipe *recipe, pid_t *ret_pid, int *ret_input, int *ret_output,
                  struct error *err);
/* Kills the group and reaps its leader. */
void program_end(pid_t pid);
/* Adds the server's name and the end of its log to the message, and returns the stored code. */
int program_explain(const struct mcp_recipe *recipe, struct error *err);
