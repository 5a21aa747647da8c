/* What a job runs: its installers, and its program. */
#include <errno.h>

#include "job/cell.h"
#include "job/command.h"
#include "job/events.h"
#include "job/guest.h"
#include "job/stages.h"

/* An installer's output is shown only if it fails. */
static int install(struct job_cycle *job, const char *manager, json_t *packages, bool as_root,
                   const char *command, struct error *err)
{
    if (json_array_size(packages) == 0)
        return 0;

    _auto_free_ char *script =
        xasprintf("log=$({ %s -- \"$@\"; } 2>&1) || { echo \"$log\" >&2; exit 1; }", command);
    int r = job_emit(job, json_pack("{s:s, s:s}", "type", "install", "manager", manager), err)
                ?: job_command_run(job, &(struct job_command){script, packages, as_root}, err);
    return r > 0 ? fail(err, -EIO, "%s: the installation failed", manager) : r;
}

int job_install_packages(struct job_cycle *job, struct error *err)
{
    const struct job_request *request = &job->request;

    if (install(job, "apt", request->apt, true,
                "apt-get -q update && DEBIAN_FRONTEND=noninteractive "
                "apt-get -qy --no-install-recommends install",
                err) < 0 ||
        install(job, "pip", request->pip, true,
                "python3 -m pip install --disable-pip-version-check", err) < 0 ||
        install(job, "npm", request->npm, false,
                "npm install --no-save --no-audit --no-fund --no-update-notifier", err) < 0)
        return err->code;
    return 0;
}

static int announce_process(struct job_cycle *job, int64_t pid, struct error *err)
{
    return job_emit(job, json_pack("{s:s, s:I}", "type", "process", "pid", (json_int_t)pid), err);
}

static int run_process(struct job_cycle *job, const char *script, json_t *args, struct error *err)
{
    const struct job_command command = {
        script, args, .supply_input = job->request.has_stdin ? announce_process : NULL};

    return job_command_run(job, &command, err);
}

/* In the warm kernel, which starts in milliseconds and shows figures, but as a script would run. */
static int run_python(struct job_cycle *job, const json_t *argv, struct error *err)
{
    /* A JSON array of strings is a Python list too. */
    _auto_free_ char *list = json_to_text(argv);
    _auto_free_ char *prelude = xasprintf("__import__('sys').argv = %s\n"
                                          "__file__ = __import__('os').path.abspath(%s[0])\n"
                                          "exit = quit = __import__('sys').exit\n",
                                          list, list);
    struct slice script = SLICE("exec(compile(open(__file__, 'rb').read(), __file__, 'exec'))");

    return job_cell_run(job, slice_of(prelude), err)
               ?: job_cell_run(job, job->request.file ? script : job->request.code, err);
}

static int run_file_as_cell(struct job_cycle *job, const char *path, struct error *err)
{
    _auto_buffer_ struct buffer source = BUFFER(JOB_REQUEST_MAX);
    _auto_free_ char *target = guest_target("/files?path=", path);

    return guest_fetch(job, &(struct guest_call){"GET", target}, &source, err)
               ?: job_cell_run(job, buffer_slice(&source), err);
}

int job_run_program(struct job_cycle *job, struct error *err)
{
    const struct job_request *request = &job->request;
    const struct job_language *language = request->language;

    if (request->command)
        return run_process(job, request->command, request->args, err);

    _auto_free_ char *path = request->file ? xasprintf("./%s", request->file)
                                           : xasprintf("./main.%s", language->extensions[0]);
    _auto_json_ json_t *argv = json_pack("[s]", path);
    json_array_extend(argv, request->args);

    if (language == job_python)
        return run_python(job, argv, err);
    if (!language->script)
        return request->file ? run_file_as_cell(job, path, err)
                             : job_cell_run(job, request->code, err);
    if (!request->file && guest_write_file(job, path, request->code, err) < 0)
        return err->code;
    return run_process(job, language->script, argv, err);
}
