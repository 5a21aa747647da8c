/* The languages that a job's program may be in. */
#pragma once

struct job_language {
    const char *name, *extensions[4], *template;
    const char *script; /* runs the file "$1" as a process; NULL for the interpreter */
};

#define JOB_LANGUAGE_NAMES "python, javascript, typescript, bash, r or java"

extern const struct job_language *const job_python, *const job_executable;

/* By name or by extension, in any case. NULL if there is none. */
const struct job_language *job_language_find(const char *word);
/* By the extension of a file's name. */
const struct job_language *job_language_of(const char *path);
