/* Between the host's services and the monitor. A VM runs inside a *shell*: a namespace sandbox on
 * the tools tree, whose first process is the monitor and whose only workload is QEMU. A shell is
 * as hostile as any other sandbox. */
#pragma once

#include <netinet/in.h>

#include "confine/confine.h"
#include "contract/guest.h"
#include "contract/isolation.h"
#include "contract/network.h"

#define VM_TOOLS_TEMPLATE "tools"
#define MONITOR_PROGRAM GUEST_TOOLS "/areia-monitor"
/* A listening Unix stream socket, for calls. */
#define MONITOR_FD_CALLS GUEST_FD_WARM_KERNEL

/* Paths in a shell. */
#define SHELL_PLAN "/plan"         /* a struct vm_plan */
#define SHELL_SNAPSHOT "/snapshot" /* a folder, which only the shell that bakes it can write */
#define SHELL_TEMPLATE "/template" /* while baking */
#define SHELL_SHARE "/share"       /* below it, each workspace at the path that it has in the VM */
#define SHELL_REPORT "/report"     /* a struct vm_report */
#define SHELL_MEMORY "/memory-1"   /* during VM_CALL_SAVE; the number is its version */
#define SHELL_CHANGES "/changes"   /* at the end, the list of protocol.h */

#define SNAPSHOT_ROOT_IMAGE "root.erofs"

/* What a VM has on top of its workload's memory: for Linux, the guest and the warm kernel. */
#define VM_SYSTEM_MB(memory_mb) (320 + (memory_mb) / 32)
/* How long a monitor has, after SIGTERM, to get the list of changed files. */
#define VM_FAREWELL_MS 5000
/* A KVM that does not work may spin for ever. */
#define VM_BOOT_PATIENCE_MS(accel) ((accel) == VM_ACCEL_KVM ? 15000 : 300000)
#define VM_BAKE_TIMEOUT_S 1800

enum vm_errand {
    VM_RESTORE, /* start from the snapshot */
    VM_RESUME,  /* start from what VM_CALL_SAVE left on the disk */
    VM_REBOOT,  /* boot from what VM_CALL_SAVE_DISK left */
    VM_BAKE,    /* boot, write the snapshot, and exit */
};

struct vm_plan {
    uint32_t errand;
    uint32_t accel;
    uint32_t warm;
    struct sandbox_size machine; /* what the snapshot was booted for */
    struct sandbox_size size;    /* the part of that which this sandbox gets */
    uint32_t trusted;            /* its template's programs may run in a snapshot */
    char warm_modules[1024];
    char child_id[SANDBOX_ID_SIZE]; /* for VM_RESUME, unless it is the same sandbox */
    /* The VM confines its workload as the host would. */
    struct filter filter;
    struct redirect_rules redirect;
};

struct vm_report {
    uint32_t cause; /* END_NONE unless the monitor has given the VM up */
    struct sandbox_usage usage;
};

enum vm_call_kind {
    /* To the monitor, and on into the VM. The answer is a struct error; a stream may follow. */
    VM_CALL_START, /* the first: has the plan carried out */
    VM_CALL_SAVE,  /* the VM stands still, with its memory on the disk, until the caller hangs up */
    VM_CALL_SAVE_DISK, /* likewise, with only its files */
    VM_CALL_PORT,
    VM_CALL_READ_ONLY,
    VM_CALL_MOUNT,
    VM_CALL_EXPORT,
    VM_CALL_EXPORT_OUTCOME, /* once that stream has ended: was it whole? */
    /* These have no answer. The first goes into the VM, and the others come out of it. */
    VM_CALL_GUEST,
    VM_CALL_TCP,
    VM_CALL_DNS,
    VM_CALL_SHARE,
};

union vm_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct vm_call {
    uint32_t kind;
    uint32_t read_only;
    union vm_address address;
    char path[SANDBOX_PATH_SIZE];
};
