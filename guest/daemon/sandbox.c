#include "daemon/sandbox.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "base/thread.h"
#include "contract/guest.h"
#include "contract/protocol.h"
#include "daemon/trust.h"
#include "formats/mcp_recipe.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

struct init_request {
    const char *sandbox_id, *template_id, *user, *workdir;
    int64_t cpu_count, memory_mb;
    struct slice ca_bundle;
    json_t *template_variables, *variables;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(const struct sandbox *) current;
static char child_id[SANDBOX_ID_SIZE];
static atomic_uint generation;

static int parse_request(json_t *json, struct init_request *request, struct error *err)
{
    if (json_read_text(json, "sandboxId", &request->sandbox_id, err) < 0 ||
        json_read_text(json, "templateId", &request->template_id, err) < 0 ||
        json_read_text(json, "user", &request->user, err) < 0 ||
        json_read_text(json, "workdir", &request->workdir, err) < 0 ||
        json_read_int(json, "cpuCount", 1, INT_MAX, &request->cpu_count, err) < 0 ||
        json_read_int(json, "memoryMB", 0, INT_MAX, &request->memory_mb, err) < 0 ||
        json_read_slice(json, "caBundle", &request->ca_bundle, err) < 0 ||
        json_read_object(json, "templateEnv", &request->template_variables, err) < 0 ||
        json_read_object(json, "envVars", &request->variables, err) < 0)
        return err->code;
    return 0;
}

static int gather_variables(const struct init_request *request, struct environment *variables,
                            struct error *err)
{
    /* These libraries would otherwise start a thread for each of the host's cores. */
    char cpus[sizeof "2147483647"];
    (void)snprintf(cpus, sizeof cpus, "%d", (int)request->cpu_count);
    environment_set(variables, "OMP_NUM_THREADS", cpus);
    environment_set(variables, "OPENBLAS_NUM_THREADS", cpus);
    environment_set(variables, "PYTHON_CPU_COUNT", cpus);

    if (environment_merge_json(variables, request->template_variables, err) < 0)
        return fail_context(err, "templateEnv");
    if (environment_merge_json(variables, request->variables, err) < 0)
        return fail_context(err, "envVars");

    environment_set(variables, "E2B_SANDBOX", "true");
    environment_set(variables, "E2B_SANDBOX_ID", request->sandbox_id);
    environment_set(variables, "E2B_TEMPLATE_ID", request->template_id);
    return 0;
}

static int describe(const struct init_request *request, struct sandbox *sandbox, struct error *err)
{
    if (gather_variables(request, &sandbox->variables, err) < 0) {
        environment_free(&sandbox->variables);
        return err->code;
    }
    sandbox->user = xstrdup(*request->user ? request->user : "root");
    sandbox->workdir = *request->workdir ? xstrdup(request->workdir) : NULL;
    sandbox->cpu_count = (int)request->cpu_count;
    sandbox->memory_mb = (int)request->memory_mb;
    return 0;
}

/* Other threads may be reading `old`, so a change is made in a copy, which takes `variables`. */
static struct sandbox *revise(const struct sandbox *old, struct environment *variables)
{
    struct sandbox *copy = xcalloc(1, sizeof *copy);

    *copy = *old;
    copy->variables = (struct environment){take_ptr(&variables->entries), variables->count};
    variables->count = 0;
    return copy;
}

/* The variables are extended once: the next bundle finds them all set. */
static int add_authorities(const struct sandbox *plain, struct slice pem, struct error *err)
{
    static char *latest;
    _auto_environment_ struct environment variables = {0};

    if (slice_equal(pem, slice_of(latest)))
        return 0;
    environment_merge(&variables, &plain->variables);
    if (trust_authorities(pem, &variables, err) < 0)
        return err->code;
    if (!latest)
        current = revise(plain, &variables);
    free(latest);
    latest = slice_dup(pem);
    return 0;
}

/* For a sandbox that was started from a snapshot. */
static int add_variables(json_t *added, struct error *err)
{
    _auto_environment_ struct environment variables = {0};

    environment_merge(&variables, &current->variables);
    if (environment_merge_json(&variables, added, err) < 0)
        return fail_context(err, "envVars");
    current = revise(current, &variables);
    return 0;
}

/* The SDKs run it by name. A template may have its own. */
static int link_mcp_gateway(struct error *err)
{
    if (directory_make("/usr/local/bin", 0755, err) < 0)
        return err->code;
    if (symlink(GUEST_TOOLS "/" MCP_GATEWAY_NAME, "/usr/local/bin/" MCP_GATEWAY_NAME) < 0 &&
        errno != EEXIST)
        return fail_errno(err, "link " MCP_GATEWAY_NAME);
    return 0;
}

int sandbox_init(json_t *request, struct error *err)
{
    static struct sandbox plain;
    struct init_request parsed = {"", "", "", "", .cpu_count = 1};

    WITH_LOCK(&lock);
    if (parse_request(request, &parsed, err) < 0)
        return err->code;
    if (current && (*parsed.sandbox_id || (!parsed.variables && parsed.ca_bundle.len == 0)))
        return fail(err, -EEXIST, "the sandbox is already initialized");
    if (json_field(parsed.variables, MCP_URL_VARIABLE) && link_mcp_gateway(err) < 0)
        return err->code;
    if (current && parsed.variables && add_variables(parsed.variables, err) < 0)
        return err->code;
    if (!current && describe(&parsed, &plain, err) < 0)
        return err->code;
    if (parsed.ca_bundle.len > 0)
        return add_authorities(current ?: &plain, parsed.ca_bundle, err);

    current = current ?: &plain;
    return 0;
}

void sandbox_become_child(const char *id)
{
    slice_copy(slice_of(id), child_id, sizeof child_id);
    generation++;
}

const char *sandbox_child_id(void)
{
    return child_id;
}

static void take_child_id(void)
{
    _auto_environment_ struct environment variables = {0};

    WITH_LOCK(&lock);
    if (current->generation == generation)
        return;
    environment_merge(&variables, &current->variables);
    environment_set(&variables, "E2B_SANDBOX_ID", child_id);
    struct sandbox *child = revise(current, &variables);
    child->generation = generation;
    current = child;
}

const struct sandbox *sandbox_get(void)
{
    if (current && current->generation != generation)
        take_child_id();
    return current;
}

void sandbox_environment(const struct account *account, struct environment *environment)
{
    const struct sandbox *sandbox = sandbox_get();

    environment_set(environment, "PATH", DEFAULT_PATH);
    environment_set(environment, "HOME", account->home);
    environment_set(environment, "USER", account->name);
    environment_set(environment, "LOGNAME", account->name);
    if (sandbox)
        environment_merge(environment, &sandbox->variables);
}

int sandbox_account(const char *name, struct account *ret_account, struct error *err)
{
    if (account_find(*name ? name : sandbox_get()->user, ret_account, err) < 0)
        return err->code = -EKEYREJECTED;
    return 0;
}
