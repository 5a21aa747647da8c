#include "workspace/keeper.h"

#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/thread.h"
#include "contract/guest.h"
#include "http/client.h"
#include "supervisor_client/client.h"

/* The supervisor's timeout is the idle timer, so a keeper ends even if the gateway dies. */
#define IDLE_MS 10000
#define BUSY_MS (INT64_C(7) * 24 * 3600 * 1000)
#define CONNECT_MS 10000
#define LEAVE_MS 3000        /* a client has its answer a moment before its visit ends */
#define KEEPERS_PER_TEAM 200 /* they count against the host's sandboxes, and no team's */

struct keeper {
    char workspace_id[WORKSPACE_ID_SIZE];
    char team_id[TEAM_ID_SIZE];
    struct keepers *owner;
    LIST_ENTRY(keeper) link;
    size_t references; /* these two are under the owner's lock */
    int64_t unreferenced_at;
    _Atomic bool started;

    pthread_mutex_t turn;             /* for the rest */
    char sandbox_id[SANDBOX_ID_SIZE]; /* it may have ended */
    uint8_t key_digest[crypto_generichash_BYTES];
    size_t visitors;
    pthread_cond_t vacated;
};

struct keepers {
    pthread_mutex_t lock;
    LIST_HEAD(, keeper) list;
};

struct keepers *keepers_new(void)
{
    struct keepers *keepers = xcalloc(1, sizeof *keepers);

    pthread_mutex_init(&keepers->lock, NULL);
    return keepers;
}

/* Forgets, on the way, those whose sandbox has timed out. */
static struct keeper *reference(struct keepers *keepers, const struct workspace *workspace)
{
    WITH_LOCK(&keepers->lock);
    struct keeper *found = NULL;

    for (struct keeper *keeper = LIST_FIRST(&keepers->list), *next; keeper; keeper = next) {
        next = LIST_NEXT(keeper, link);
        if (strcmp(keeper->workspace_id, workspace->id) == 0) {
            found = keeper;
        } else if (!keeper->references && clock_now_ms() > keeper->unreferenced_at + IDLE_MS) {
            LIST_REMOVE(keeper, link);
            free(keeper);
        }
    }
    if (!found) {
        found = xcalloc(1, sizeof *found);
        *found = (struct keeper){.owner = keepers,
                                 .turn = PTHREAD_MUTEX_INITIALIZER,
                                 .vacated = PTHREAD_COND_INITIALIZER};
        memcpy(found->workspace_id, workspace->id, sizeof found->workspace_id);
        memcpy(found->team_id, workspace->team_id, sizeof found->team_id);
        LIST_INSERT_HEAD(&keepers->list, found, link);
    }
    found->references++;
    return found;
}

static size_t count_of_team(struct keepers *keepers, const char *team_id)
{
    WITH_LOCK(&keepers->lock);
    size_t count = 0;

    for (struct keeper *keeper = LIST_FIRST(&keepers->list); keeper;
         keeper = LIST_NEXT(keeper, link))
        count += keeper->started && strcmp(keeper->team_id, team_id) == 0;
    return count;
}

static void unreference(struct keeper *keeper)
{
    WITH_LOCK(&keeper->owner->lock);
    keeper->references--;
    keeper->unreferenced_at = clock_now_ms();
}

struct keeper *keeper_take_turn(struct workspaces *all, const struct workspace *workspace)
{
    struct keeper *keeper = reference(all->keepers, workspace);

    pthread_mutex_lock(&keeper->turn);
    return keeper;
}

void keeper_end_turn(struct keeper **keeper)
{
    pthread_mutex_unlock(&(*keeper)->turn);
    unreference(*keeper);
}

static void end_sandbox(struct workspaces *all, struct keeper *keeper)
{
    struct error ignored; /* it has ended already, or will at its timeout */

    supervisor_kill(all->instance, keeper->sandbox_id, &ignored);
    keeper->sandbox_id[0] = '\0';
    keeper->started = false;
}

struct keeper *keeper_dismiss(struct workspaces *all, const struct workspace *workspace)
{
    struct keeper *keeper = keeper_take_turn(all, workspace);
    int64_t deadline = deadline_in(LEAVE_MS);

    while (keeper->visitors > 0 && condition_wait(&keeper->vacated, &keeper->turn, deadline))
        continue;
    if (keeper->visitors == 0)
        end_sandbox(all, keeper);
    return keeper;
}

static int admit(struct workspaces *all, struct keeper *keeper, const struct workspace *workspace,
                 const struct workspace_key *key, struct error *err)
{
    static const struct sandbox_spec spec = {
        "base", {SANDBOX_DEFAULT_CPU, SANDBOX_DEFAULT_MEMORY_MB, SANDBOX_DEFAULT_DISK_MB}};
    uint8_t digest[sizeof keeper->key_digest];
    struct sandbox_status status;

    crypto_generichash(digest, sizeof digest, key->bytes, sizeof key->bytes, NULL, 0);
    if (sodium_memcmp(digest, keeper->key_digest, sizeof digest) == 0) {
        int r = supervisor_set_timeout(all->instance, keeper->sandbox_id, BUSY_MS, err);
        if (r != -ESRCH)
            return r;
    } else if (supervisor_status(all->instance, keeper->sandbox_id, &status, err) == 0 &&
               status.cause == END_NONE) {
        return fail(err, -EPERM, "the key of workspace '%s' is wrong", workspace->name);
    }

    keeper->started = false;
    if (count_of_team(all->keepers, workspace->team_id) >= KEEPERS_PER_TEAM)
        return fail(err, -EDQUOT, "the team has used %d workspaces' files in the last %d seconds",
                    KEEPERS_PER_TEAM, IDLE_MS / 1000);
    if (supervisor_create(all->instance, &spec, BUSY_MS, keeper->sandbox_id, err) < 0)
        return fail(err, -EAGAIN, "open workspace '%s': %s", workspace->name, err->message);
    if (workspace_mount(all, workspace, key, keeper->sandbox_id, GUEST_VOLUME_PATH, false, err) <
        0) {
        end_sandbox(all, keeper);
        return err->code;
    }
    keeper->started = true;
    memcpy(keeper->key_digest, digest, sizeof digest);
    return 0;
}

static int connect_to(struct workspaces *all, struct keeper *keeper, struct stream *ret_stream,
                      struct error *err)
{
    _auto_free_ char *path = instance_guest_socket(all->instance, keeper->sandbox_id);

    int r = stream_connect_unix(path, deadline_in(CONNECT_MS), ret_stream);
    if (r < 0) {
        end_sandbox(all, keeper);
        return fail(err, -EAGAIN, "the workspace's keeper does not answer: %s",
                    strerrordesc_np(-r));
    }
    return 0;
}

int keeper_visit(struct workspaces *all, const struct workspace *workspace,
                 struct slice customer_key, struct keeper_visit *visit, struct error *err)
{
    _auto_wipe_workspace_key_ struct workspace_key key = {0};

    if (workspace_derive_key(all, workspace, customer_key, &key, err) < 0)
        return err->code;
    _auto_keeper_turn_ struct keeper *keeper = keeper_take_turn(all, workspace);

    /* The second try is for a keeper that has died a moment ago. */
    int r = -EAGAIN;
    for (int tries = 0; r == -EAGAIN && tries < 2; tries++)
        r = admit(all, keeper, workspace, &key, err)
                ?: connect_to(all, keeper, &visit->stream, err);
    if (r < 0)
        return r;

    keeper->visitors++;
    visit->all = all;
    visit->keeper = reference(all->keepers, workspace);
    return 0;
}

void keeper_leave(struct keeper_visit *visit)
{
    struct error ignored;

    stream_close(&visit->stream);
    if (!visit->keeper)
        return;

    _auto_keeper_turn_ struct keeper *keeper = take_ptr(&visit->keeper);
    pthread_mutex_lock(&keeper->turn);
    if (--keeper->visitors > 0)
        return;
    supervisor_set_timeout(visit->all->instance, keeper->sandbox_id, IDLE_MS, &ignored);
    pthread_cond_broadcast(&keeper->vacated);
}
