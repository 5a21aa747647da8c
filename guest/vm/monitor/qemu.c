#include "vm/monitor/qemu.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/subprocess.h"
#include "daemon/workload.h"
#include "vm/link.h"

#define COMPLAINT_MAX 400
#define REPLIES_MAX (64 * KIB)

/* The command line names these by number. */
enum {
    QEMU_FD_LINK = 3,
    QEMU_FD_CONTROL,
    QEMU_FD_CONSOLE,
};

/* All that differs between the two. Emulated, string instructions and five-level paging are slow,
 * speculation has nothing to mitigate, and Linux waits two seconds for a missing clock chip. */
static const struct {
    const char *qemu, *linux_options;
} accelerators[] = {
    [VM_ACCEL_KVM] = {"-accel kvm -cpu host,-vmx,-svm -M rtc=off", "initcall_blacklist=cmos_init"},
    [VM_ACCEL_TCG] = {"-accel tcg,tb-size=64 -cpu max,-erms,-fsrm,-la57 -M rtc=on",
                      "mitigations=off tsc=reliable"},
};

/* With init_on_alloc, setting memory aside (see init/wake.c) would touch all of it. */
#define LINUX_OPTIONS                                                                         \
    "console=hvc0 loglevel=1 panic=-1 oops=panic reboot=t pci=off no_timer_check nowatchdog " \
    "cryptomgr.notests init_on_alloc=0 transparent_hugepage=madvise"

#define MACHINE                                                                                 \
    "qemu-system-x86_64 -nodefaults -no-user-config -display none -no-reboot"                   \
    " -sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"         \
    " -M "                                                                                      \
    "microvm,acpi=on,pcie=off,usb=off,pit=off,pic=off,isa-serial=off,dump-guest-core=off,mem-"  \
    "merge=off"                                                                                 \
    " -M memory-backend=ram -global virtio-mmio.force-legacy=off"                               \
    " -chardev socket,id=link,fd=3 -chardev socket,id=qmp,fd=4 -chardev socket,id=console,fd=5" \
    " -mon qmp,mode=control -device virtio-serial-device,max_ports=2"                           \
    " -device virtconsole,chardev=console -device "                                             \
    "virtserialport,chardev=link,name=" LINK_PORT_NAME

#define BOOT " -kernel /boot/vmlinuz -initrd " SHELL_INITRAMFS

/* The disks do not outlive their key, so nothing is ever synced. */
#define DISKS                                                                              \
    " -blockdev file,node-name=template,locking=off,read-only=on,filename=" SHELL_SNAPSHOT \
    "/" SNAPSHOT_ROOT_IMAGE " -device virtio-blk-device,drive=template,serial=template"    \
    " -blockdev "                                                                          \
    "file,node-name=disk,locking=off,cache.no-flush=on,discard=unmap,filename=" SHELL_DISK \
    " -device virtio-blk-device,drive=disk,serial=disk,werror=report"

/* An emulated VM reads the host's counter, and on a busy host Linux fails to time it. */
static unsigned long measure_tsc_khz(void)
{
#ifdef __x86_64__
    struct timespec before, after;

    clock_gettime(CLOCK_MONOTONIC_RAW, &before);
    unsigned long long ticks = __builtin_ia32_rdtsc();
    clock_sleep_ms(50);
    clock_gettime(CLOCK_MONOTONIC_RAW, &after);
    ticks = __builtin_ia32_rdtsc() - ticks;
    return ticks * 1000000 /
           (unsigned long)((after.tv_sec - before.tv_sec) * 1000000000 + after.tv_nsec -
                           before.tv_nsec);
#else
    return 0;
#endif
}

static void describe_machine(const struct vm_plan *plan, struct buffer *words)
{
    static const char *const origins[] = {
        [VM_RESTORE] =
            "file,mem-path=" SNAPSHOT_MEMORY ",share=off,readonly=on,rom=off -incoming defer",
        [VM_RESUME] = "ram -incoming defer",
        [VM_REBOOT] = "ram" BOOT,
        [VM_BAKE] = "file,mem-path=" SNAPSHOT_MEMORY ",share=on" BOOT,
    };
    uint32_t ram_mb = plan->machine.memory_mb + VM_SYSTEM_MB(plan->machine.memory_mb);

    buffer_printf(words, MACHINE DISKS " %s -smp %u -m %u", accelerators[plan->accel].qemu,
                  plan->machine.cpu, ram_mb);
    buffer_printf(words, " -object size=%uM,id=ram,qom-type=memory-backend-%s", ram_mb,
                  origins[plan->errand]);
}

static void exec_qemu(const struct vm_plan *plan, int link, int control, int console)
{
    struct buffer words = BUFFER(4 * KIB);
    struct slice word;
    char *argv[96] = {0};
    size_t count = 0;

    describe_machine(plan, &words);
    for (struct slice rest = buffer_slice(&words); slice_take_field(&rest, ' ', &word);)
        argv[count++] = slice_dup(word);
    if (plan->errand == VM_BAKE || plan->errand == VM_REBOOT) {
        argv[count++] = "-append";
        argv[count++] = xasprintf(LINUX_OPTIONS " %s tsc_early_khz=%lu",
                                  accelerators[plan->accel].linux_options,
                                  plan->accel == VM_ACCEL_TCG ? measure_tsc_khz() : 0);
    }

    int fds[] = {STDIN_FILENO, console, console, [QEMU_FD_LINK] = link, control, console};
    subprocess_reset_signals();
    if (workload_join() == 0 && fd_arrange(fds, ARRAY_SIZE(fds)) == 0 && setgroups(0, NULL) == 0 &&
        setgid(QEMU_UID) == 0 && setuid(QEMU_UID) == 0 &&
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0)
        execv("/usr/bin/qemu-system-x86_64", argv);
    perror("run QEMU");
}

int qemu_start(const struct vm_plan *plan, struct qemu *qemu, struct error *err)
{
    int *ours[] = {&qemu->link, &qemu->control, &qemu->console}, theirs[ARRAY_SIZE(ours)];

    for (size_t i = 0; i < ARRAY_SIZE(ours); i++) {
        int pair[2];
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
            return fail_errno(err, "make QEMU's sockets");
        *ours[i] = pair[0];
        theirs[i] = pair[1];
    }
    qemu->replies = BUFFER(REPLIES_MAX);
    qemu->complaint = BUFFER(COMPLAINT_MAX);

    qemu->pid = fork();
    if (qemu->pid == 0) {
        exec_qemu(plan, theirs[0], theirs[1], theirs[2]);
        _exit(1);
    }
    for (size_t i = 0; i < ARRAY_SIZE(theirs); i++)
        close_fd(&theirs[i]);
    return qemu->pid < 0 ? fail_errno(err, "start QEMU") : 0;
}

void qemu_read_console(struct qemu *qemu)
{
    char text[4 * KIB];
    ssize_t count = read(qemu->console, text, sizeof text);

    for (ssize_t i = 0; i < count; i++)
        if (text[i] != '\r')
            buffer_append_byte(&qemu->complaint, (char)(text[i] < ' ' ? ' ' : text[i]));
}
