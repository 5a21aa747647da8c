#include "cli/doctor_vm.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "contract/vm.h"
#include "supervisor/payload.h"

#define CONSOLE_MAX (256 * KIB)
/* With no disk, this is as far as Linux can get. */
#define BOOTED "Unable to mount root fs"

static int enter_tools(const char *cache, struct error *err)
{
    struct instance scratch = {0};

    if (!getcwd(scratch.run, sizeof scratch.run))
        return fail_errno(err, "find the scratch folder");
    if (payload_unpack(&scratch, err) < 0 ||
        payload_build_templates(&scratch, cache, VM_TOOLS_TEMPLATE, err) < 0)
        return err->code;

    _auto_free_ char *root = xasprintf("%s/templates/" VM_TOOLS_TEMPLATE "/rootfs", scratch.run);
    if (chdir(root) < 0 || mount("/dev", "dev", NULL, MS_BIND | MS_REC, NULL) < 0 ||
        chroot(".") < 0 || unshare(CLONE_NEWNET) < 0)
        return fail_errno(err, "enter the tools tree");
    return 0;
}

/* An emulated Linux cannot always time its counter, and any speed will do here. */
static void exec_qemu(const char *accel_name, bool emulated, int console)
{
    int fds[] = {open("/dev/null", O_RDONLY | O_CLOEXEC), console, console};
    char *options = xasprintf("console=ttyS0 panic=-1 reboot=t pci=off no_timer_check %s",
                              emulated ? "tsc=reliable tsc_early_khz=2500000" : "");

    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && fd_arrange(fds, ARRAY_SIZE(fds)) == 0)
        execl("/usr/bin/qemu-system-x86_64", "qemu", "-nodefaults", "-no-user-config", "-no-reboot",
              "-display", "none", "-serial", "stdio", "-M", "microvm,pit=off,pic=off,rtc=on", "-m",
              "256", "-accel", accel_name, "-cpu", "max", "-kernel", "/boot/vmlinuz", "-append",
              options, NULL);
    perror("run QEMU");
}

int doctor_boot_vm(const char *cache, const char *accel_name, struct error *err)
{
    _auto_buffer_ struct buffer console = BUFFER(CONSOLE_MAX);
    uint32_t accel;
    int ends[2];

    if (vm_accel_parse(accel_name, &accel, err) < 0 || enter_tools(cache, err) < 0)
        return err->code;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "make a pipe");

    const int64_t started = clock_now_ms(), patience_ms = VM_BOOT_PATIENCE_MS(accel);
    pid_t qemu = fork();
    if (qemu < 0)
        return fail_errno(err, "start QEMU");
    if (qemu == 0) {
        exec_qemu(accel_name, accel == VM_ACCEL_TCG, ends[1]);
        _exit(EXIT_FAILURE);
    }
    close_fd(&ends[1]);
    fd_set_nonblocking(ends[0], true);
    int r = fd_read_all(ends[0], &console, started + patience_ms);
    kill(qemu, SIGKILL);
    waitpid(qemu, NULL, 0);

    if (strstr(buffer_text(&console), BOOTED)) {
        (void)snprintf(err->message, sizeof err->message, "Linux booted under %s in %.1f s",
                       accel_name, (double)(clock_now_ms() - started) / 1000);
        return 0;
    }
    if (r == -ETIMEDOUT)
        return fail(err, r, "Linux did not boot under %s in %d s", accel_name,
                    (int)(patience_ms / 1000));
    return fail(err, -EIO, "Linux did not boot under %s: %.*s", accel_name,
                (int)strcspn(buffer_text(&console), "\r\n"), buffer_text(&console));
}
