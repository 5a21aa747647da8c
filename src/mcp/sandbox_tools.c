/* Tools for the session's sandbox as a whole, and for workspaces. */
#include <stdlib.h>
#include <sys/param.h>

#include "mcp/tool.h"
#include "sandbox/network.h"

static int start_sandbox(struct tool_call *call, struct error *err)
{
    const char *workspace = tool_text(call, "workspace");
    _auto_json_ json_t *recipe =
        json_pack("{s:s*, s:{s:s*}}", "templateID", tool_text(call, "template"), "metadata",
                  NETWORK_METADATA_KEY, tool_text(call, "network"));

    if (workspace)
        json_object_set_new(
            recipe, "volumeMounts",
            json_pack("[{s:s, s:s}]", "name", workspace, "path", JOB_WORKSPACE_FOLDER));
    if (session_replace_sandbox(call->session, recipe, err) < 0)
        return err->code;

    tool_say(call, "Sandbox %s runs %s%s.", call->job->sandbox->id,
             call->job->sandbox->spec.template_name,
             workspace ? ", with the workspace at " JOB_WORKSPACE_FOLDER : "");
    return 0;
}

static int stop_sandbox(struct tool_call *call, struct error *err)
{
    if (session_stop_sandbox(call->session, err) < 0)
        return err->code;
    tool_say(call, "The session has no sandbox now.");
    return 0;
}

static int list_workspaces(struct tool_call *call, struct error *err)
{
    _auto_buffer_ struct buffer text = BUFFER(WORKSPACES_PER_TEAM * sizeof(struct workspace));
    _auto_free_ struct workspace *list = NULL;

    int count = catalogue_list(call->session->store, call->job->team.id, "", &list, err);
    if (count < 0)
        return count;

    for (int i = 0; i < count; i++)
        buffer_printf(&text, "%s\t%u MB\n", list[i].name, list[i].size_mb);
    tool_add_text(call, count ? buffer_slice(&text) : SLICE("There are no workspaces yet."));
    return 0;
}

static int create_workspace(struct tool_call *call, struct error *err)
{
    struct job_cycle *job = call->job;
    int64_t limit_mb = job->team.limits.disk_mb, size_mb = MIN(limit_mb, WORKSPACE_DEFAULT_MB);

    if (json_read_int(call->arguments, "size_mb", WORKSPACE_MIN_MB, limit_mb, &size_mb, err) < 0 ||
        workspace_create(job->workspaces, job->team.id, tool_text(call, "name") ?: "",
                         (uint32_t)size_mb, job->workspace_key, &job->workspace, err) < 0)
        return err->code;
    tool_say(call, "Created the workspace %s, of %u MB.", job->workspace.name,
             job->workspace.size_mb);
    return 0;
}

const struct tool sandbox_tools[] = {
    {
        .name = "start_sandbox",
        .description = "Replace the session's sandbox by a fresh one; the old one's variables and "
                       "files are erased. Needed only to mount a workspace or to choose a template "
                       "or network, since the other tools start a sandbox by themselves.",
        .run = start_sandbox,
        .parameters = {{"workspace", "string",
                        "The name of a workspace to mount at " JOB_WORKSPACE_FOLDER ", writable"},
                       {"template", "string", "code-interpreter-v1 by default"},
                       {"network", "string",
                        "none, packages (the package registries only; the default) or open"}},
    },
    {
        .name = "stop_sandbox",
        .description = "End the session's sandbox and erase it. Workspaces stay.",
        .run = stop_sandbox,
    },
    {
        .name = "list_workspaces",
        .description =
            "List the workspaces: encrypted folders that outlast sandboxes and sessions.",
        .is_read_only = true,
        .run = list_workspaces,
    },
    {
        .name = "create_workspace",
        .description = "Create an empty workspace.",
        .run = create_workspace,
        .parameters = {{"name", "string", "Letters, digits and hyphens", true},
                       {"size_mb", "integer", "1024 by default"}},
    },
    {0},
};
