/* The freezer of cgroup v2, which a host on v1 has too, in its controller-less hierarchy. */
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>
#undef fail

#include "base/clock.h"
#include "base/file.h"
#include "supervisor/cgroup/cgroup.h"

#define PATIENCE_MS 30000

static struct cgroup own_unified_cgroup(void)
{
    bool is_hybrid = access("/sys/fs/cgroup/unified", F_OK) == 0;
    struct cgroup tree = {.unified = true};
    char text[8192] = "\n";
    struct error err;

    assert_int_equal(file_read_text(AT_FDCWD, "/proc/self/cgroup", text + 1, sizeof text - 1, &err),
                     0);
    const char *line = strstr(text, "\n0::");
    for (int i = 0; line && i < CGROUP_COUNT; i++)
        (void)snprintf(tree.path[i], sizeof tree.path[i], "/sys/fs/cgroup%s%.*s",
                       is_hybrid ? "/unified" : "", (int)strcspn(line + 4, "\n"), line + 4);
    return tree;
}

static void await_event(const char *folder, const char *event)
{
    _auto_free_ char *path = xasprintf("%s/cgroup.events", folder);
    char text[256] = "";
    struct error err;

    for (int64_t deadline = deadline_in(PATIENCE_MS); !strstr(text, event); clock_sleep_ms(1)) {
        assert_true(clock_now_ms() < deadline);
        assert_int_equal(file_read_text(AT_FDCWD, path, text, sizeof text, &err), 0);
    }
}

static void await_tick(const atomic_long *ticks)
{
    long before = *ticks;

    for (int64_t deadline = deadline_in(PATIENCE_MS); *ticks == before; clock_sleep_ms(1))
        assert_true(clock_now_ms() < deadline);
}

static void test_a_process_stops_goes_on_and_dies_frozen(void **state)
{
    struct cgroup tree = own_unified_cgroup();
    _auto_free_ char *id = xasprintf("areia-test-%d", getpid());
    _auto_free_ char *folder = xasprintf("%s/%s", tree.path[CGROUP_FREEZER], id);
    _auto_free_ char *members = xasprintf("%s/cgroup.procs", folder);
    struct error err;

    (void)state;
    if (!*tree.path[CGROUP_FREEZER] || mkdir(folder, 0755) < 0) {
        print_message("needs root, and cgroup v2 mounted\n");
        skip();
    }
    atomic_long *ticks =
        mmap(NULL, sizeof *ticks, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = fork();
    if (child == 0) {
        for (alarm(120);; clock_sleep_ms(1))
            ++*ticks;
    }
    assert_int_equal(file_printf(AT_FDCWD, members, &err, "%d", child), 0);
    await_tick(ticks);

    assert_int_equal(cgroup_set_frozen(&tree, id, true, &err), 0);
    await_event(folder, "frozen 1");
    long frozen_at = *ticks;
    clock_sleep_ms(20);
    assert_int_equal(*ticks, frozen_at);

    assert_int_equal(cgroup_set_frozen(&tree, id, false, &err), 0);
    await_tick(ticks);

    assert_int_equal(cgroup_set_frozen(&tree, id, true, &err), 0);
    kill(child, SIGKILL);
    assert_int_equal(waitpid(child, NULL, 0), child);
    await_event(folder, "populated 0");
    assert_int_equal(cgroup_remove(&tree, id, &err), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_process_stops_goes_on_and_dies_frozen),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
