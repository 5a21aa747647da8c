/* Both ends of a VM's shared folder, joined by a socket, under this kernel's FUSE. */
#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/thread.h"
#include "scratch_mount.h"
#include "vm/share/remote.h"
#include "vm/share/serve.h"

#include <cmocka.h>

static int outside = -1, folder = -1, mounted = -1;
static atomic_int latest_stream;

static void *serve(void *argument)
{
    _auto_free_ int *stream = argument;

    share_serve(folder, *stream);
    close(*stream);
    return NULL;
}

static int dial(void *unused)
{
    int ends[2], *stream = xcalloc(1, sizeof *stream);

    (void)unused;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        abort();
    latest_stream = *stream = ends[1];
    if (thread_start(serve, stream, NULL) < 0)
        abort();
    return ends[0];
}

static int set_up(void **state)
{
    struct error err;

    (void)state;
    outside = scratch_mount("32m", "20000");
    if (outside < 0 || mkdirat(outside, "shared", 0777) < 0)
        return -1;
    folder = openat(outside, "shared", O_PATH | O_CLOEXEC);
    if (fchmodat(outside, "shared", 0777, 0) == 0 &&
        share_mount((struct share_dialer){dial}, false, &mounted, &err) == 0)
        return 0;
    print_error("%s\n", err.message);
    return -1;
}

static int tear_down(void **state)
{
    (void)state;
    return close(mounted);
}

/* In a child, because a process that serves its own FUSE mount can deadlock when it exits. */
static void expect_script(const char *script)
{
    _auto_free_ char *command = xasprintf(
        "exec 2>/proc/%d/fd/%d/trace; set -ex; host=/proc/%d/fd/%d; cd -P /proc/%d/fd/%d\n"
        "%s",
        getpid(), outside, getpid(), folder, getpid(), mounted, script);
    _auto_free_ char *show = xasprintf("tail -n 5 /proc/%d/fd/%d/trace", getpid(), outside);

    /* NOLINTNEXTLINE(cert-env33-c) */
    assert_true(system(command) == 0 || (system(show), false));
}

static void test_files_behave_as_on_a_disk(void **state)
{
    (void)state;
    expect_script("head -c 3000000 /dev/urandom >$host/big; cp big copy; cmp $host/big $host/copy\n"
                  "echo a >log; echo b >>$host/log; echo c >>log; [ \"$(xargs <log)\" = 'a b c' ]\n"
                  "truncate -s 2 log; [ $(cat $host/log) = a ]; sync log .\n"
                  "mkdir -p d/e; mv log d/e; ln -s e/log d/link; [ $(cat d/link) = a ]\n"
                  "ln d/e/log hard; [ hard -ef d/e/log ]; mkfifo pipe; [ -p $host/pipe ]\n"
                  "touch -d @1000 hard; chmod 640 hard; chown 7:8 hard; touch -h -d @5 d/link\n"
                  "[ \"$(stat -c '%Y %a %u %g' $host/hard)\" = '1000 640 7 8' ]\n"
                  "exec 5<hard; rm hard; [ $(cat <&5) = a ]; exec 5<&-; rm -r d; [ ! -e $host/d ]\n"
                  "if head -c 40000000 /dev/zero >full; then false; fi; rm full big copy");
}

static void test_a_listing_can_take_several_replies(void **state)
{
    (void)state;
    expect_script("mkdir many; (cd $host/many; seq -f %0100g 5000 | xargs touch)\n"
                  "[ $(ls -f many | sort -u | wc -l) = 5002 ]");
}

static void test_owners_and_permissions_hold(void **state)
{
    (void)state;
    expect_script("user='setpriv --reuid 1000 --regid 1000 --clear-groups'\n"
                  "$user touch mine; [ $(stat -c %u:%g $host/mine) = 1000:1000 ]\n"
                  "touch roots; if $user sh -c 'echo >roots'; then false; fi\n"
                  "mkdir -m 2777 crew; chgrp 50 crew; $user mkdir crew/new\n"
                  "[ $(stat -c %g crew/new) = 50 ]; [ -g crew/new ]");
}

static void test_open_files_outlive_the_stream(void **state)
{
    _auto_close_ int file = openat(mounted, "kept", O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    char text[8] = "";

    (void)state;
    assert_int_equal(write(file, "one", 3), 3);
    shutdown(latest_stream, SHUT_RDWR);
    assert_int_equal(write(file, "two", 3), 3);

    _auto_close_ int real = openat(folder, "kept", O_RDONLY | O_CLOEXEC);
    assert_int_equal(read(real, text, sizeof text - 1), 6);
    assert_string_equal(text, "onetwo");
}

static void test_requests_cannot_leave_the_folder(void **state)
{
    static struct share_remote vm = {.dialer = {dial}, .stream = -1};
    const struct share_request make = {SHARE_MAKE, .mode = S_IFREG | 0644};
    const struct share_request device = {SHARE_MAKE, .mode = S_IFBLK | 0666};
    const struct share_request look = {SHARE_STAT}, opening = {SHARE_OPEN};
    const struct share_request moving = {SHARE_RENAME}, attribute = {SHARE_SET_XATTR};
    struct share_file file = {0};

    (void)state;
    assert_int_equal(mknodat(outside, "private", S_IFREG | 0600, 0), 0);
    assert_int_equal(symlinkat("..", folder, "up"), 0);
    assert_int_equal(symlinkat("../private", folder, "door"), 0);

    assert_int_equal(share_call(&vm, "/../private", NULL, look, SLICE("")), -ENOENT);
    assert_int_equal(share_call(&vm, "/up/private", NULL, look, SLICE("")), -ELOOP);
    assert_int_equal(share_call(&vm, "/door", &file, opening, SLICE("")), -ESTALE);
    assert_int_equal(share_call(&vm, "/..", NULL, moving, SLICE("/x")), -EINVAL);
    assert_int_equal(share_call(&vm, "/door", NULL, moving, SLICE("/up/x")), -ENOTDIR);
    assert_int_equal(share_call(&vm, "/disk", NULL, device, SLICE("")), -EPERM);
    assert_int_equal(share_call(&vm, "/../x", NULL, make, SLICE("")), 0);
    assert_int_equal(faccessat(outside, "x", F_OK, 0), -1);
    assert_int_equal(share_call(&vm, "/x", NULL, attribute, SLICE("trusted.a\0b")), -EOPNOTSUPP);
    close_fd(&vm.stream);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_files_behave_as_on_a_disk),
        cmocka_unit_test(test_a_listing_can_take_several_replies),
        cmocka_unit_test(test_owners_and_permissions_hold),
        cmocka_unit_test(test_open_files_outlive_the_stream),
        cmocka_unit_test(test_requests_cannot_leave_the_folder),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
