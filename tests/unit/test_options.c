#include "text_checks.h"

#include <errno.h>
#include <string.h>

#include "base/options.h"
#include "base/suggest.h"

struct inner {
    const char *data;
};

struct settings {
    bool all, quiet;
    int64_t count;
    struct option_list hosts;
    struct inner inner;
};

static const struct option_spec inner_options[] = {
    {OPTION_PATH, offsetof(struct inner, data), "data", .fallback = "/default"},
    {0},
};

static const struct option_spec table[] = {
    {OPTION_FLAG, offsetof(struct settings, all), "all", 'a'},
    {OPTION_FLAG, offsetof(struct settings, quiet), "quiet", 'q'},
    {OPTION_NUMBER, offsetof(struct settings, count), "count", 'n', .fallback = "3", .max = 9},
    {OPTION_LIST, offsetof(struct settings, hosts), "host"},
    {OPTION_GROUP, offsetof(struct settings, inner), .group = inner_options},
    {0},
};

static struct settings got;
static struct error err;

static int parse(char **args, size_t verbatim_after)
{
    got = (struct settings){0};
    return options_parse(table, &got, args, verbatim_after, &err);
}

static void defaults_apply(void **state)
{
    (void)state;
    assert_int_equal(parse((char *[]){NULL}, 0), 0);
    assert_int_equal(got.count, 3);
    assert_string_equal(got.inner.data, "/default");
    assert_false(got.all);
}

static void options_stand_anywhere_before_the_dashes(void **state)
{
    char *args[] = {"x", "-an5", "--host=a", "-", "--host", "-h", "--data=d", "--", "-q", NULL};

    (void)state;
    assert_int_equal(parse(args, 0), 0);
    assert_true(got.all && !got.quiet);
    assert_int_equal(got.count, 5);
    assert_int_equal(got.hosts.count, 2);
    assert_string_equal(got.hosts.items[1], "-h");
    assert_string_equal(got.inner.data, "d");
    assert_string_equal(args[0], "x");
    assert_string_equal(args[1], "-");
    assert_string_equal(args[2], "-q");
    assert_null(args[3]);
}

static void another_programs_arguments_are_left_alone(void **state)
{
    char *args[] = {"id", "-a", "du", "-h", "--", NULL};

    (void)state;
    assert_int_equal(parse(args, 2), 0);
    assert_true(got.all);
    assert_string_equal(args[2], "-h");
    assert_string_equal(args[3], "--");
    assert_int_equal(parse((char *[]){"id", "-h", NULL}, 2), OPTIONS_HELP);
}

static void mistakes_are_named(void **state)
{
    static char *const cases[][2] = {
        {"--cuont", "did you mean --count?"}, {"--count", "needs a value"},
        {"--count=10", "from 0 to 9"},        {"--count=1x", "not '1x'"},
        {"--all=yes", "takes no value"},      {"-az", "unknown option -z"},
        {"--data=", "needs a path"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(parse((char *[]){cases[i][0], NULL}, 0), -EINVAL);
        assert_non_null(strstr(err.message, cases[i][1]));
    }
}

static void a_list_has_a_limit(void **state)
{
    char *args[OPTION_LIST_MAX + 2] = {0};

    (void)state;
    for (size_t i = 0; i <= OPTION_LIST_MAX; i++)
        args[i] = "--host=a";
    assert_int_equal(parse(args, 0), -EINVAL);
    assert_int_equal(got.hosts.count, OPTION_LIST_MAX);
}

static void only_close_words_are_suggested(void **state)
{
    struct suggestion close = {"sevre"}, far = {"xyz"};

    (void)state;
    suggestion_consider(&close, "shell");
    suggestion_consider(&close, "serve");
    suggestion_consider(&far, "run");
    assert_string_equal(close.best, "serve");
    assert_null(far.best);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_apply),
        cmocka_unit_test(options_stand_anywhere_before_the_dashes),
        cmocka_unit_test(another_programs_arguments_are_left_alone),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(a_list_has_a_limit),
        cmocka_unit_test(only_close_words_are_suggested),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
