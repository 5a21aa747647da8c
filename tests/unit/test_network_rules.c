/* Where a sandbox may go. These only ask: nothing is sent to any of the addresses. */
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "network/guard.h"
#include "network/upstream.h"

#include <cmocka.h>

static const struct ranges no_ranges;

static struct policy *policy_of(const char *preset, const char *ceiling, const char *fields)
{
    _auto_json_ json_t *document = json_loads(fields, 0, NULL);
    struct policy *policy = NULL;
    struct error err;

    json_object_update_new(document, json_pack("{ss ss s[sss]}", "preset", preset, "ceiling",
                                               ceiling, "registries", "mirror.test",
                                               "odd.test:8081", "10.9.9.9:3141"));
    assert_int_equal(policy_parse(document, &policy, &err), 0);
    return policy;
}

static struct destination *at(struct destination *destination, const char *name,
                              const char *address, uint16_t port)
{
    *destination = (struct destination){.has_address = true, .port = port};
    assert_true(slice_copy(slice_of(name), destination->name, sizeof destination->name));
    assert_true(address_parse(slice_of(address), &destination->address));
    return destination;
}

#define AT(...) at(&(struct destination){0}, __VA_ARGS__)

static void expect_scope(enum address_scope scope, const char *list)
{
    struct slice rest = slice_of(list), text;
    struct address address;

    while (slice_take_field(&rest, ' ', &text)) {
        assert_true(address_parse(text, &address));
        assert_int_equal(address_scope(address), scope);
    }
}

static void addresses_have_their_scope_in_every_spelling(void **state)
{
    (void)state;
    expect_scope(SCOPE_SPECIAL,
                 "0.0.0.0 0.1.2.3 127.0.0.1 127.255.255.255 169.254.169.254 100.100.100.200 "
                 "168.63.129.16 192.0.0.192 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 fe80::1 "
                 "fec0::1 ff02::1 fd00:ec2::254 ::ffff:127.0.0.1 ::ffff:a9fe:a9fe ::127.0.0.1 "
                 "::ffff:0:7f00:1 64:ff9b::a9fe:a9fe 64:ff9b:1::1 2002:7f00:1:: 2001::1");
    expect_scope(SCOPE_PRIVATE, "10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255 192.168.0.1 "
                                "100.64.0.0 100.127.255.255 198.19.0.1 203.0.113.1 fc00::1 fdff::1 "
                                "::ffff:10.0.0.1 64:ff9b::10.0.0.1 2001:db8::1");
    expect_scope(SCOPE_PUBLIC, "9.255.255.255 11.0.0.0 172.15.255.255 172.32.0.0 100.63.255.255 "
                               "100.128.0.0 223.255.255.255 ::ffff:11.0.0.1 64:ff9b::11.0.0.1 "
                               "2001:200::1 2a00::1");
}

static void only_the_operator_opens_a_private_range(void **state)
{
    _auto_policy_ struct policy *policy =
        policy_of("open", "open", "{\"allowOut\":[\"0.0.0.0/0\"]}");
    struct range range;
    const struct ranges allowed = {&range, 1};

    (void)state;
    assert_true(range_parse(SLICE("10.1.0.0/16"), &range));
    assert_non_null(guard_refusal(&no_ranges, policy, AT("", "10.1.2.3", 80)));
    assert_null(guard_refusal(&allowed, policy, AT("", "10.1.2.3", 80)));
    assert_non_null(guard_refusal(&allowed, policy, AT("any.test", "10.2.0.0", 80)));

    assert_true(range_parse(SLICE("::/0"), &range));
    assert_non_null(guard_refusal(&allowed, policy, AT("", "::ffff:10.1.2.3", 80)));
}

static void a_registry_may_be_private_under_its_own_name_and_ports(void **state)
{
    _auto_policy_ struct policy *policy = policy_of("open", "open", "{}");

    (void)state;
    assert_null(guard_refusal(&no_ranges, policy, AT("mirror.test", "10.0.0.5", 443)));
    assert_null(guard_refusal(&no_ranges, policy, AT("odd.test", "10.0.0.5", 8081)));
    assert_null(guard_refusal(&no_ranges, policy, AT("", "10.9.9.9", 3141)));
    assert_non_null(guard_refusal(&no_ranges, policy, AT("", "10.9.9.9", 80)));
    assert_non_null(guard_refusal(&no_ranges, policy, AT("", "10.0.0.5", 443)));
    assert_non_null(guard_refusal(&no_ranges, policy, AT("mirror.test", "10.0.0.5", 22)));
    assert_non_null(guard_refusal(&no_ranges, policy, AT("odd.test", "10.0.0.5", 443)));
    assert_non_null(guard_refusal(&no_ranges, policy, AT("a.mirror.test", "10.0.0.5", 443)));
    assert_non_null(guard_refusal(&no_ranges, policy, AT("mirror.test", "169.254.169.254", 80)));
    assert_non_null(guard_refusal(&no_ranges, policy, AT("mirror.test", "::1", 80)));
}

static void a_public_address_is_refused_once_it_is_the_hosts(void **state)
{
    (void)state;
    if (unshare(CLONE_NEWNET) < 0) {
        print_message("needs root, for a network namespace\n");
        skip();
    }

    _auto_policy_ struct policy *policy = policy_of("open", "open", "{}");
    assert_null(guard_refusal(&no_ranges, policy, AT("", "11.0.0.1", 80)));
    assert_int_equal(system("ip link set lo up && ip address add 11.0.0.1/32 dev lo"), 0);
    assert_non_null(guard_refusal(&no_ranges, policy, AT("", "11.0.0.1", 80)));
    assert_non_null(guard_refusal(&no_ranges, policy, AT("", "::ffff:11.0.0.1", 80)));
    assert_non_null(guard_refusal(&no_ranges, policy, AT("", "64:ff9b::11.0.0.1", 80)));
    assert_null(guard_refusal(&no_ranges, policy, AT("", "11.0.0.2", 80)));
}

static void a_ceiling_holds_whatever_is_allowed_below_it(void **state)
{
    const char *everything = "{\"allowOut\":[\"0.0.0.0/0\",\"*\"],\"denyOut\":[\"0.0.0.0/0\"]}";
    _auto_policy_ struct policy *open = policy_of("open", "open", everything);
    _auto_policy_ struct policy *packages = policy_of("open", "packages", everything);
    _auto_policy_ struct policy *none = policy_of("open", "none", everything);

    (void)state;
    assert_null(policy_refusal(open, AT("a.test", "11.0.0.1", 443)));
    assert_non_null(policy_refusal(packages, AT("a.test", "11.0.0.1", 443)));
    assert_non_null(policy_lookup_refusal(packages, "a.test"));
    assert_null(policy_refusal(packages, AT("mirror.test", "11.0.0.1", 443)));
    assert_non_null(policy_refusal(none, AT("mirror.test", "11.0.0.1", 443)));
    assert_non_null(policy_lookup_refusal(none, "mirror.test"));
}

static void a_list_of_addresses_has_dns_only_with_a_resolver(void **state)
{
    _auto_policy_ struct policy *without =
        policy_of("none", "open", "{\"allowOut\":[\"11.0.0.1\"]}");
    _auto_policy_ struct policy *with = policy_of("none", "open", "{\"allowOut\":[\"8.8.8.8\"]}");
    _auto_policy_ struct policy *names =
        policy_of("none", "open", "{\"allowOut\":[\"8.8.8.8\",\"b.test\"]}");

    (void)state;
    assert_non_null(policy_lookup_refusal(without, "a.test"));
    assert_null(policy_lookup_refusal(with, "a.test"));
    assert_non_null(policy_lookup_refusal(names, "a.test"));
}

static void names_have_one_spelling(void **state)
{
    static const char *const bad[] = {"",         ".",      "a..test",    "a.test..",
                                      "0x7f.1",   "127.1",  "2130706433", "a b.test",
                                      "a/b.test", "*.test", "é.test",     "a.test:80"};
    char name[HOSTNAME_SIZE];

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_false(hostname_parse(slice_of(bad[i]), name));
    assert_false(hostname_parse(SLICE("a.test\0.b.test"), name));
    assert_true(hostname_parse(SLICE("_X.Good.TEST."), name));
    assert_string_equal(name, "_x.good.test");
    assert_true(hostname_matches("*.good.test", name));
    assert_false(hostname_matches("*.good.test", "notgood.test"));
}

static void the_upstream_proxy_is_read_as_other_programs_read_it(void **state)
{
    _cleanup_(upstream_free) struct upstream upstream = {0};
    struct error err;

    (void)state;
    assert_true(upstream_parse("https://me:secret@proxy.test", NULL, &upstream, &err) < 0);
    assert_null(strstr(err.message, "secret"));
    assert_int_equal(
        upstream_parse("http://a:%40@proxy.test:3128/", "corp.test, 10.0.0.0/8", &upstream, &err),
        0);
    assert_string_equal(upstream.authorization, "Basic YTpA");
    assert_true(upstream_serves(&upstream, AT("notcorp.test", "11.0.0.1", 443)));
    assert_false(upstream_serves(&upstream, AT("a.corp.test", "11.0.0.1", 443)));
    assert_false(upstream_serves(&upstream, AT("", "10.0.0.1", 443)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_have_their_scope_in_every_spelling),
        cmocka_unit_test(only_the_operator_opens_a_private_range),
        cmocka_unit_test(a_registry_may_be_private_under_its_own_name_and_ports),
        cmocka_unit_test(a_public_address_is_refused_once_it_is_the_hosts),
        cmocka_unit_test(a_ceiling_holds_whatever_is_allowed_below_it),
        cmocka_unit_test(a_list_of_addresses_has_dns_only_with_a_resolver),
        cmocka_unit_test(names_have_one_spelling),
        cmocka_unit_test(the_upstream_proxy_is_read_as_other_programs_read_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
