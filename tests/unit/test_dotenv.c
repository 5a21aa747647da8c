#include "text_checks.h"

#include <errno.h>
#include <string.h>

#include "cli/dotenv.h"

static struct error err;

static void assert_value(struct slice text, struct slice expected)
{
    _auto_json_ json_t *values = NULL;

    if (dotenv_parse(text, &values, &err) < 0)
        fail_msg("%.*s: %s", SLICE_ARG(text), err.message);
    assert_non_null(json_field(values, "A"));
    assert_slice_equal(json_slice(json_field(values, "A")), expected);
}

static void common_forms_are_read(void **state)
{
    static const char *const cases[][2] = {
        {"A=b", "b"},
        {"A=", ""},
        {"A= # none\nB=1", ""},
        {"  export\tA = b c  # note\n", "b c"},
        {"export=1\nA=x#y=z", "x#y=z"},
        {"A=#fff", "#fff"},
        {"A=C:\\new\\$x", "C:\\new\\$x"},
        {"A='${b} \\n # \"'", "${b} \\n # \""},
        {"A=\"1\\n\\\"2\\\" \\\\ \\d \\${x}\" # note", "1\n\"2\" \\ \\d ${x}"},
        {"A=`it's \"so\"`", "it's \"so\""},
        {"\ufeff# c\r\n\r\nA=\"1\r\n2\"\r\n", "1\n2"},
        {"B=1\rA=é\r", "é"},
        {"A=1\nA=1\na=1", "1"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_value(slice_of(cases[i][0]), slice_of(cases[i][1]));
    assert_value(SLICE("\xff\xfe"
                       "A\0=\0\xe9\0\r\0\n\0"),
                 SLICE("é"));
    assert_value(SLICE("\xfe\xff\0A\0=\0\xe9"), SLICE("é"));
}

static void doubtful_forms_are_refused_without_quoting_them(void **state)
{
    static const char *const cases[][2] = {
        {"A=1\n\nhunter2", "line 3: expected NAME=VALUE"},
        {"A: hunter2", "line 1: expected NAME=VALUE"},
        {"B=1\nA=\"hunter2\nC=1", "line 2: the quote is never closed"},
        {"A='hunter2'x", "follows the closing quote"},
        {"A=${hunter2}", "not expanded"},
        {"A=\"${hunter2}\"", "not expanded"},
        {"A=hunter2\na=2", "line 2: A has another value"},
        {"A=hunter2\xe9", "not UTF-8"},
        {"A=\u201chunter2\u201d", "curly quote"},
        {"A=hunter2\u00a0", "invisible space"},
        {"\xff\xfe"
         "A",
         "broken UTF-16"},
    };
    json_t *values = NULL;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(dotenv_parse(slice_of(cases[i][0]), &values, &err), -EINVAL);
        assert_non_null(strstr(err.message, cases[i][1]));
        assert_null(strstr(err.message, "hunter2"));
    }
    assert_int_equal(dotenv_parse(SLICE("A\0=\0b\0"), &values, &err), -EINVAL);
}

static void any_value_survives_double_quotes(void **state)
{
    static const char alphabet[] = "ab \t\n#='`\"\\${}n";

    (void)state;
    for (int round = 0; round < 2000; round++) {
        _auto_buffer_ struct buffer value = BUFFER(KIB);
        _auto_buffer_ struct buffer text = BUFFER(KIB);

        buffer_append(&text, SLICE("A=\""));
        for (size_t count = arbitrary_below(20); count > 0; count--) {
            char c = alphabet[arbitrary_below(sizeof alphabet - 1)];
            buffer_append_byte(&value, c);
            buffer_printf(&text, "%s%c", strchr("\"\\$", c) ? "\\" : "", c);
        }
        buffer_append(&text, SLICE("\"\n"));
        assert_value(buffer_slice(&text), buffer_slice(&value));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(common_forms_are_read),
        cmocka_unit_test(doubtful_forms_are_refused_without_quoting_them),
        cmocka_unit_test(any_value_survives_double_quotes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
