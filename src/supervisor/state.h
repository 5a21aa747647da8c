/* What the supervisor knows, and the modules that act on it. */
#pragma once

#include "supervisor/namespace/launch.h"
#include "supervisor/supervisor.h"

#define BOOT_ID_SIZE 40

struct supervisor;

/* A descriptor in the event loop. */
struct watch {
    int fd;
    void (*ready)(struct supervisor *supervisor, struct watch *watch);
    void *owner;
};

/* A sandbox only moves down this list, and from any phase to DYING. The values are stored. */
enum phase {
    PHASE_QUEUED, /* waits for a worker */
    PHASE_BUILDING,
    PHASE_POOLED, /* has never run tenant code */
    PHASE_RUNNING,
    PHASE_DYING, /* has been sent SIGKILL */
    PHASE_DEAD,  /* waits for a worker */
    PHASE_ERASING,
    PHASE_ERASED, /* waits for the gateway to store its end */
    PHASE_COUNT,
};

/* The part of a sandbox that the next supervisor needs, which may be a newer one. So no field may
 * move: add to the end, let 0 mean what was true before, and raise the version in roster.c. */
struct record {
    uint32_t version;
    uint32_t phase;
    char boot_id[BOOT_ID_SIZE];
    struct sandbox_spec spec;
    struct sandbox_status status;
    uint32_t handed_out;
    pid_t guest_pid;
    uid_t root_uid;
    uint32_t freezes_at_deadline;
    int64_t deadline;
};

struct sandbox {
    struct record record;
    struct watch guest;  /* its pidfd */
    struct watch worker; /* where its builder or eraser reports */
    int listeners[NETWORK_FDS_MAX];
    int disk;           /* a mount of it, to list its changes by; or -1 */
    int changes;        /* that list, once it is erased; or -1 */
    int creator;        /* the connection that waits for it, or -1 */
    struct watch saver; /* where the worker that saves it reports */
    int saver_pidfd;
    bool has_stray_criu;
    bool owes_no_memory;
    int waiter;                 /* the connection that waits for a save or its removal, or -1 */
    struct error failure;       /* for that connection, if it could not be restored */
    struct saved_order *origin; /* what it is to be restored from, until it is built */
    int64_t asked_at;           /* NO_DEADLINE while nobody has */
    int64_t timeout_ms;
    int64_t not_before;  /* for its next worker */
    bool freeze_is_news; /* its deadline froze it, and the gateway has not been told */
};

struct template
{
    char name[TEMPLATE_NAME_SIZE];
    char *root;
    char *warm_modules; /* NULL if it has no zygote */
    bool lasting;       /* a default one, which is never forgotten */
    int64_t used_at;
    struct sandbox_spec pooled; /* the kind of sandbox that is built ahead */
    int64_t pool;               /* how many */
    bool pools_vms_too;         /* since one was built */
    struct watch zygote;
    int64_t zygote_not_before;
    int64_t refill_at;
};

/* Where the snapshots of VMs are baked, one at a time. */
struct oven {
    pid_t worker_pid; /* 0 while it is idle */
    struct watch worker;
    struct sandbox_spec spec;
    struct error failure; /* of the last one */
    size_t defaults_left; /* templates to bake while nobody waits for the oven */
    int64_t sweep_at;
};

struct service {
    const char *name;
    pid_t pid;
    int64_t started_at;
    unsigned starts;
};

enum mode {
    MODE_SERVING,
    MODE_LEAVING,  /* running sandboxes stay for the next supervisor */
    MODE_STOPPING, /* they end too */
};

struct supervisor {
    const struct supervisor_settings *settings;
    struct site site;
    char boot_id[BOOT_ID_SIZE];
    uint64_t host_memory_mb;
    uint32_t host_cpus;

    enum mode mode;
    struct error failure; /* why it is leaving, if not by request */
    int epoll;
    int64_t wake_at;
    int64_t fence; /* 0 for none */
    struct watch signals, requests;
    int end_waiter;  /* the connection that waits for an end, or -1 */
    int stop_waiter; /* the one that asked to stop, or -1 */
    bool has_freeze_news;

    struct sandbox **sandboxes; /* in order of id */
    size_t sandbox_count;
    size_t in_phase[PHASE_COUNT];
    size_t saver_count;
    struct template **templates;
    size_t template_count;
    struct oven oven;

    struct service gateway, egress;
    int listener;
    char *const *service_arguments;
};

/* loop.c */
void watch_start(struct supervisor *supervisor, struct watch *watch, int fd,
                 void (*ready)(struct supervisor *, struct watch *), void *owner);
/* Returns the descriptor, still open, or -1 if the watch was not started. */
int watch_stop(struct supervisor *supervisor, struct watch *watch);
void watch_close(struct supervisor *supervisor, struct watch *watch);
/* Has the periodic work done no later than this. */
void loop_wake_by(struct supervisor *supervisor, int64_t deadline);
/* Handles one event, or returns when it is time for the periodic work. */
void loop_step(struct supervisor *supervisor);

/* lifecycle/roster.c: the sandboxes, in memory and in RUN/records */
bool roster_is_id(const char *text);
struct sandbox *roster_add(struct supervisor *supervisor, const struct record *record);
struct sandbox *roster_new(struct supervisor *supervisor, const struct sandbox_spec *spec);
/* An empty `id` gives a random one. */
struct sandbox *roster_new_named(struct supervisor *supervisor, const struct sandbox_spec *spec,
                                 const char *id);
/* Wipes the keys that it was to be restored with. */
void roster_drop_origin(struct sandbox *sandbox);
void roster_remove(struct supervisor *supervisor, struct sandbox *sandbox);
struct sandbox *roster_find(const struct supervisor *supervisor, const char *id);
/* The index of the first sandbox whose id is greater. */
size_t roster_after(const struct supervisor *supervisor, const char *id);
void roster_set_phase(struct supervisor *supervisor, struct sandbox *sandbox, enum phase phase);
int roster_save(const struct supervisor *supervisor, const struct sandbox *sandbox,
                struct error *err);
int roster_load(const struct supervisor *supervisor, const char *id, struct record *ret_record,
                struct error *err);

/* lifecycle/lifecycle.c */
void sandbox_hand_out(struct supervisor *supervisor, struct sandbox *sandbox);
void sandbox_watch_guest(struct supervisor *supervisor, struct sandbox *sandbox, int pidfd);
void sandbox_refresh_usage(const struct supervisor *supervisor, struct sandbox *sandbox);
/* The sandbox may be freed. */
void sandbox_end(struct supervisor *supervisor, struct sandbox *sandbox, enum end_cause cause);
/* Gives restored sandboxes their own memory limit again: see memory_loan.h. */
void memory_loans_tend(const struct supervisor *supervisor);
void sandboxes_expire(struct supervisor *supervisor);
void sandboxes_start_workers(struct supervisor *supervisor);
void sandboxes_report_end(struct supervisor *supervisor);

/* lifecycle/freeze.c: for sandboxes in PHASE_RUNNING */
int sandbox_freeze(struct supervisor *supervisor, struct sandbox *sandbox, struct error *err);
int sandbox_thaw(struct supervisor *supervisor, struct sandbox *sandbox, int64_t timeout_ms,
                 struct error *err);
void sandbox_meet_deadline(struct supervisor *supervisor, struct sandbox *sandbox);
void sandboxes_report_freeze(struct supervisor *supervisor);
int sandboxes_refuse_if_frozen(const struct supervisor *supervisor, struct error *err);

/* saved/saver.c. Those with a connection take it if they succeed, and answer later. */
int saver_start(struct supervisor *supervisor, struct sandbox *sandbox,
                const struct saved_order *order, int *connection, struct error *err);
void saver_discard(struct supervisor *supervisor, struct sandbox *sandbox, int *connection);
int saver_restore(struct supervisor *supervisor, const struct supervisor_request *request,
                  int *connection, struct error *err);
/* For an adopted one. Returns whether it was being saved. */
bool saver_mend(struct supervisor *supervisor, struct sandbox *sandbox);
void saver_abandon(struct supervisor *supervisor, struct sandbox *sandbox);
void savers_thaw_dying(const struct supervisor *supervisor);
/* In its builder. */
int saver_build(const struct supervisor *supervisor, const struct sandbox *sandbox,
                struct launched *launched, struct error *err);

/* lifecycle/worker.c */
enum {
    WORKER_FD_REPORT = 3,
    WORKER_FD_TOOL, /* the one other descriptor that its work needs */
    WORKER_FD_COUNT
};
/* Like fork(): 0 in the worker, which dies with the supervisor. */
int worker_fork(int tool_fd, int *ret_fd, struct error *err);
struct worker_report {
    struct error error;
    pid_t guest_pid;
    uid_t root_uid;
};
int worker_start_builder(struct supervisor *supervisor, const struct sandbox *sandbox, int *ret_fd,
                         struct error *err);
int worker_start_eraser(struct supervisor *supervisor, const struct sandbox *sandbox, int *ret_fd,
                        struct error *err);
void worker_read_report(int fd, struct worker_report *ret_report, int *ret_fds, size_t fd_count);
/* A request that a worker answers. */
struct errand;
typedef int errand_work(const struct supervisor *supervisor, struct errand *errand,
                        struct error *err);
struct errand {
    errand_work *run;
    const struct supervisor_request *request;
    const struct sandbox *sandbox; /* or NULL */
    int fd;                        /* the sandbox's pidfd, or else what came with the request */
    struct supervisor_reply reply;
    int result_fd; /* to send with the reply, or -1 */
};
/* Takes the connection, and answers on it. */
int worker_start_errand(const struct supervisor *supervisor, struct errand *errand, int *connection,
                        struct error *err);

/* The errands: requests/workspaces.c, layers/errands.c, saved/saver.c and node/transfer.c */
errand_work workspace_errand_run, layer_errand_run, saved_errand_run, transfer_errand_run;

/* lifecycle/adopt.c */
int sandboxes_adopt(struct supervisor *supervisor, struct error *err);
/* Ends those that have a cgroup but no record. Returns whether there were any. */
bool sandboxes_end_strays(struct supervisor *supervisor);

/* lifecycle/templates.c */
/* Those that are made ready before anyone asks. */
extern const char *const default_templates[2];
int template_find(struct supervisor *supervisor, const char *name, struct template **ret_template,
                  struct error *err);
/* As template_find(), for a client's new sandbox, which must fit the host. */
int template_use(struct supervisor *supervisor, const struct sandbox_spec *spec,
                 struct template **ret_template, struct error *err);
/* Ends its zygote and its pool, unless it is a default one. The next use reads it afresh. */
void template_forget(struct supervisor *supervisor, const char *name);
void templates_tend(struct supervisor *supervisor);
void templates_discard_removed(struct supervisor *supervisor);

/* lifecycle/pool.c */
/* A sandbox of this kind that nobody has asked for, as far along as there is one. */
struct sandbox *pool_take(struct supervisor *supervisor, struct template *template,
                          const struct sandbox_spec *spec);
/* After a failure, so that a broken template does not keep the host busy. */
void pool_back_off(struct supervisor *supervisor, const struct sandbox *failed);
/* A sandbox that was handed out has gone, so building no longer competes with it. */
void pool_hurry(struct supervisor *supervisor);
void pool_refill(struct supervisor *supervisor);
void pool_grow(struct supervisor *supervisor, struct template *template);
void pool_drain(struct supervisor *supervisor, const struct template *template);

/* lifecycle/capacity.c */
void capacity_measure_host(struct supervisor *supervisor, struct cgroup_limits *ret_total);
int capacity_admit(const struct supervisor *supervisor, const struct sandbox_size *size,
                   struct error *err);
int capacity_check_reserves(const struct supervisor *supervisor, struct error *err);
void capacity_guard_disk(struct supervisor *supervisor);
struct host_room capacity_room(const struct supervisor *supervisor);

/* node/fence.c */
int fence_set(struct supervisor *supervisor, int64_t deadline, struct error *err);
void fence_adopt(struct supervisor *supervisor);
void fence_enforce(struct supervisor *supervisor);

/* requests/listener.c */
int requests_listen(struct supervisor *supervisor, struct error *err);
/* Answers and closes the connection. `status` and `failure` may be NULL. */
int requests_reply(int *connection, const struct sandbox_status *status,
                   const struct error *failure);

/* services.c */
void services_tend(struct supervisor *supervisor);
void services_note_exit(struct supervisor *supervisor, pid_t pid, int status);
void services_reload(const struct supervisor *supervisor);
void services_stop(struct supervisor *supervisor);
