/* A request for a job, checked. No I/O. */
#pragma once

#include "base/json.h"
#include "job/language.h"
#include "store/team.h"

#define JOB_PATH "/areia/v1/jobs"
/* A body of this type is the request on one line, and then a tar archive of inputs. */
#define JOB_WITH_ARCHIVE "application/vnd.areia.job+tar"
#define JOB_REQUEST_MAX (16 * MIB)

#define JOB_DEFAULT_WORKSPACE "default"
#define JOB_OUTPUT_FOLDER "/out"
#define JOB_WORKSPACE_FOLDER "/workspace"

/* It borrows from the JSON that it was read from. */
struct job_request {
    struct slice code; /* exactly one of these three is set */
    const char *file, *command;
    const struct job_language *language;
    json_t *args, *apt, *pip, *npm; /* arrays of strings, or NULL */
    json_t *files;                  /* {PATH: {"text"} or {"base64"}} */
    json_t *writable;               /* true, or the names of some inputs */
    json_t *sandbox;                /* a part of E2B's create body */
    const char *workspace;          /* NULL for none */
    int64_t timeout_s, max_output_mb;
    bool returns_outputs, has_stdin, keeps_sandbox;
};

int job_request_parse(json_t *body, const struct team *team, struct job_request *ret_request,
                      struct error *err);

/* All but the program, which is what a task has too. `timeout_s` is the default. */
int job_request_parse_setting(const json_t *body, const struct team *team, int64_t timeout_s,
                              struct job_request *ret_request, struct error *err);
/* Refuses members that are neither of the setting nor in the NULL-terminated `own`: a misspelt
 * "workspace" must not send the outputs to the default one. */
int job_check_members(json_t *body, const char *noun, const char *const *own, struct error *err);

/* Whether it can only be the name of an entry of a folder. */
bool job_name_is_plain(struct slice name);
