#include "cli/child.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

int child_run(int (*work)(const void *context, struct error *err), const void *context,
              struct error *err)
{
    struct error *outcome =
        mmap(NULL, sizeof *outcome, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (outcome == MAP_FAILED)
        return fail_errno(err, "map memory");

    fail(outcome, -EIO, "a child process was killed");
    pid_t child = fork();
    if (child == 0) {
        sigset_t all;

        sigfillset(&all);
        sigprocmask(SIG_BLOCK, &all, NULL);
        setsid();
        int r = work(context, err);
        *outcome = r < 0 ? *err : (struct error){.code = r};
        _exit(0);
    }
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, NULL, 0)) < 0)
        fail_errno(outcome, "run a child process");

    int r = outcome->code;
    if (r < 0)
        fail(err, r, "%.*s", (int)sizeof outcome->message - 1, outcome->message);
    munmap(outcome, sizeof *outcome);
    return r;
}
