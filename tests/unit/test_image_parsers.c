#include "text_checks.h"

#include <errno.h>
#include <string.h>

#include "image/challenge.h"
#include "image/name.h"
#include "unpacker/tree.h"

#define HEX "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static struct error err;

static void names_are_read_as_docker_reads_them(void **state)
{
    static const char *const cases[][5] = {
        {"debian", "docker.io", "library/debian", "latest", ""},
        {" python:3.13-slim\n", "docker.io", "library/python", "3.13-slim", ""},
        {"index.docker.io/a/b_c:V1", "docker.io", "a/b_c", "V1", ""},
        {"localhost/a", "localhost", "a", "latest", ""},
        {"localhost:5000", "docker.io", "library/localhost", "5000", ""},
        {"Example.COM:5000/a/b/c:1@sha256:" HEX, "example.com:5000", "a/b/c", "1", HEX},
        {"[::1]:5000/a@sha256:" HEX, "[::1]:5000", "a", "latest", HEX},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct image_name name;
        assert_int_equal(image_name_parse(cases[i][0], &name, &err), 0);
        assert_string_equal(name.registry, cases[i][1]);
        assert_string_equal(name.repository, cases[i][2]);
        assert_string_equal(name.tag, cases[i][3]);
        assert_string_equal(name.digest, cases[i][4]);
    }
}

static void a_bad_name_is_told_its_fault(void **state)
{
    static const char *const cases[][2] = {
        {"", "empty"},
        {"https://a.com/b", "leave out"},
        {"Debian", "lower-case"},
        {"a/../b", "repository"},
        {"a.com/", "repository"},
        {"a//b", "repository"},
        {"a?b", "repository"},
        {"a:", "tag"},
        {"a:..", "tag"},
        {"a:b c", "tag"},
        {"a@sha256:12", "digest"},
        {"0x7f.1/a", "HOST"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct image_name name;
        assert_int_equal(image_name_parse(cases[i][0], &name, &err), -EINVAL);
        assert_non_null(strstr(err.message, cases[i][1]));
    }
}

static void challenges_are_read(void **state)
{
    struct challenge challenge;

    (void)state;
    assert_true(challenge_parse(
        SLICE("bearer scope=\"a:b:pull,push\", Realm=\"https://a/\\\"t\",service=s"), &challenge));
    assert_true(challenge.wants_token);
    assert_string_equal(challenge.realm, "https://a/\"t");
    assert_string_equal(challenge.service, "s");

    assert_true(challenge_parse(SLICE("Basic"), &challenge));
    assert_false(challenge.wants_token);
    assert_false(challenge_parse(SLICE("Bearer service=s"), &challenge));
    assert_false(challenge_parse(SLICE("Bearer realm=\"open"), &challenge));
    assert_false(challenge_parse(SLICE("Negotiate"), &challenge));
}

static void a_layers_paths_have_one_spelling(void **state)
{
    static const char *const cases[][3] = {
        {"", ".", ""},       {"./", ".", ""}, {"a", ".", "a"}, {"/a//./b/", "./a", "b"},
        {"...", ".", "..."},
    };
    struct tree_path path;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(tree_path_parse(cases[i][0], &path, &err), 0);
        assert_string_equal(path.folder, cases[i][1]);
        assert_string_equal(path.name, cases[i][2]);
    }
    assert_int_equal(tree_path_parse("a/../b", &path, &err), -EBADMSG);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_read_as_docker_reads_them),
        cmocka_unit_test(a_bad_name_is_told_its_fault),
        cmocka_unit_test(challenges_are_read),
        cmocka_unit_test(a_layers_paths_have_one_spelling),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
