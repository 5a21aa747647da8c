/* The QEMU process, and its control protocol. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "contract/vm.h"

/* In the shell. It owns the files that it has to write, and nothing else. */
#define QEMU_UID 65534

/* The VM's writable disk, on the shell's encrypted one. */
#define SHELL_DISK "/disk"
#define SHELL_INITRAMFS "/initramfs"
#define SNAPSHOT_DISK SHELL_SNAPSHOT "/disk"
#define SNAPSHOT_MEMORY SHELL_SNAPSHOT "/memory"
#define SNAPSHOT_DEVICES SHELL_SNAPSHOT "/devices"

struct qemu {
    pid_t pid;
    int link;    /* to the VM's init */
    int control; /* QMP */
    int console; /* QEMU's own complaints, and those of the VM's Linux */
    bool negotiated;
    struct buffer replies;
    struct buffer complaint; /* the start of what the console has said */
};

/* A VM that is to be restored waits for qemu_load(). */
int qemu_start(const struct vm_plan *plan, struct qemu *qemu, struct error *err);
/* Keeps the console from filling up. */
void qemu_read_console(struct qemu *qemu);

/* Memory that is a shared file already is left out. Both leave the VM stopped. */
int qemu_save(struct qemu *qemu, const char *path, struct error *err);
int qemu_load(struct qemu *qemu, const char *path, struct error *err);
int qemu_continue(struct qemu *qemu, struct error *err);
