/* A snapshot is a booted VM that has run no tenant's code: its memory, the state of its devices,
 * and its still empty disk. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/random.h"
#include "base/subprocess.h"
#include "supervisor/storage/image.h"
#include "vm/monitor/monitor.h"

#define PARTS_PROGRAM GUEST_TOOLS "/templates/lib/vm-parts"
#define BLANK_DISK "/blank"
#define WAKE_PATIENCE_MS 50000
#define REHEARSAL_MS 2000
#define WORDS_MAX 300

static int create_for_qemu(const char *path, int *ret_fd, struct error *err)
{
    _auto_close_ int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);

    if (fd < 0 || fchown(fd, QEMU_UID, QEMU_UID) < 0)
        return fail_errno(err, "create %s", path);
    if (ret_fd)
        *ret_fd = take_fd(&fd);
    return 0;
}

/* The device is as large as any disk may be, so that one snapshot fits all. The VM grows its file
 * system to the size that was asked for, and the shell's own disk holds it to that. */
static int copy_disk(const char *from, const char *to, struct error *err)
{
    _auto_close_ int source = open(from, O_RDONLY | O_CLOEXEC), target = -1;

    if (source < 0)
        return fail_errno(err, "open %s", from);
    if (create_for_qemu(to, &target, err) < 0 || image_copy(source, target, err) < 0)
        return err->code;
    if (strcmp(to, SHELL_DISK) == 0 && ftruncate(target, (off_t)(SANDBOX_MAX_DISK_MB * MIB)) < 0)
        return fail_errno(err, "size the disk");
    return 0;
}

static int make_parts(struct error *err)
{
    _auto_close_ int output = memfd_create("output", MFD_CLOEXEC);
    char words[WORDS_MAX] = "";

    setenv("PATH", "/usr/sbin:/usr/bin", 1);
    if (output < 0 || dup2(output, STDERR_FILENO) < 0)
        return fail_errno(err, "catch the output of " PARTS_PROGRAM);
    if (subprocess_run((const char *[]){PARTS_PROGRAM, NULL}, -1, err) == 0)
        return 0;
    (void)!pread(output, words, sizeof words - 1, 0);
    return fail(err, -EIO, "make the VM's images: %s", words);
}

static int start_booting(struct monitor *monitor, struct error *err)
{
    if (make_parts(err) < 0)
        return err->code;
    if (monitor->plan.errand == VM_BAKE && (copy_disk(BLANK_DISK, SHELL_DISK, err) < 0 ||
                                            create_for_qemu(SNAPSHOT_MEMORY, NULL, err) < 0))
        return err->code;
    return monitor_start_vm(monitor, err);
}

static int boot(struct monitor *monitor, struct error *err)
{
    if (start_booting(monitor, err) < 0)
        return err->code;
    if (monitor_await(monitor, NOTE_BOOTED, VM_BOOT_PATIENCE_MS(monitor->plan.accel), err) == 0)
        return monitor_await(monitor, NOTE_ASLEEP, VM_BAKE_TIMEOUT_S * 1000LL, err);
    return monitor->plan.accel == VM_ACCEL_KVM
               ? fail_context(err, "KVM does not boot Linux on this host (--vm-accel tcg emulates)")
               : fail_context(err, "Linux did not boot");
}

int monitor_bake(struct monitor *monitor, struct error *err)
{
    if (boot(monitor, err) < 0 || create_for_qemu(SNAPSHOT_DEVICES, NULL, err) < 0 ||
        qemu_save(&monitor->qemu, SNAPSHOT_DEVICES, err) < 0)
        return err->code;
    kill(monitor->qemu.pid, SIGKILL);
    waitpid(monitor->qemu.pid, NULL, 0);
    return copy_disk(SHELL_DISK, SNAPSHOT_DISK, err);
}

static int load(struct monitor *monitor, struct error *err)
{
    if (monitor->plan.errand == VM_RESTORE)
        return copy_disk(SNAPSHOT_DISK, SHELL_DISK, err) ?: monitor_start_vm(monitor, err)
                   ?: qemu_load(&monitor->qemu, SNAPSHOT_DEVICES, err);
    if (access(SHELL_MEMORY, F_OK) < 0)
        return fail(err, -EIO, "its memory was saved by another release of Areia");
    return monitor_start_vm(monitor, err) ?: qemu_load(&monitor->qemu, SHELL_MEMORY, err);
}

/* A request that the guest refuses. An emulator translates the code on its way now, in the pool,
 * and not while a client waits. */
static int rehearse_request(struct monitor *monitor, struct error *err)
{
    const struct slice request =
        SLICE("POST /init HTTP/1.1\r\nHost: guest\r\nConnection: close\r\n"
              "Content-Length: 26\r\n\r\n{\"user\":\"a\",\"envVars\":[1]}");
    _auto_close_ int fd =
        mux_connect(monitor->mux, link_pack_call(&(struct vm_call){VM_CALL_GUEST}));
    const int64_t deadline = deadline_in(REHEARSAL_MS);

    if (fd < 0 || fd_write_all(fd, request, deadline) < 0)
        return 0;
    while (fd_wait(fd, POLLRDHUP, 0) < 0 && clock_now_ms() < deadline)
        if (mux_step(monitor->mux, deadline_poll_timeout(deadline), err) < 0)
            return err->code;
    return 0;
}

int monitor_restore(struct monitor *monitor, struct error *err)
{
    struct note wake = {NOTE_WAKE, .wake.size = monitor->plan.size};

    if ((monitor->plan.errand == VM_REBOOT ? boot(monitor, err) : load(monitor, err)) < 0)
        return err->code;
    unlink(SHELL_MEMORY);
    unlink(SHELL_INITRAMFS);

    /* This is waiting by the time that the VM runs, so it comes first. */
    random_bytes(wake.wake.seed, sizeof wake.wake.seed);
    memcpy(wake.wake.child_id, monitor->plan.child_id, sizeof wake.wake.child_id);
    link_send(monitor->mux, wake, SLICE(""));
    if (qemu_continue(&monitor->qemu, err) < 0 ||
        monitor_await(monitor, NOTE_AWAKE, WAKE_PATIENCE_MS, err) < 0)
        return err->code;
    return monitor->plan.errand == VM_RESTORE ? rehearse_request(monitor, err) : 0;
}

int monitor_save(struct monitor *monitor, int caller, bool with_memory, struct error *err)
{
    struct error answer = {0};

    monitor->heard &= ~(1U << NOTE_ASLEEP);
    mux_hold(monitor->mux, BYTES_OF((struct note){NOTE_SLEEP}));
    if (monitor_await(monitor, NOTE_ASLEEP, WAKE_PATIENCE_MS, err) < 0)
        return err->code;

    if (with_memory)
        answer.code = create_for_qemu(SHELL_MEMORY, NULL, &answer)
                          ?: qemu_save(&monitor->qemu, SHELL_MEMORY, &answer);
    fd_write_all(caller, BYTES_OF(answer), 0);
    fd_wait(caller, POLLRDHUP, NO_DEADLINE);
    unlink(SHELL_MEMORY);

    link_send(monitor->mux, (struct note){NOTE_GO_ON}, SLICE(""));
    mux_release(monitor->mux, false);
    return qemu_continue(&monitor->qemu, err);
}
