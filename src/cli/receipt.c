/* `areia receipt` */
#include <stdio.h>

#include "cli/client/output.h"
#include "cli/client/remote.h"
#include "cli/command.h"

#define LINE_MAX_BYTES (32 * KIB)

struct receipt_settings {
    bool json;
};

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_field(object, key)) ?: "";
}

static long long number_at(const json_t *object, const char *key)
{
    return json_integer_value(json_field(object, key));
}

/* The sandbox chose its files' and hosts' names. */
_printf_(2, 3) static void print_line(const char *title, const char *format, ...)
{
    char text[LINE_MAX_BYTES];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    _auto_free_ char *printable = output_printable(slice_of(text));
    printf("%-10s %s\n", title, printable);
}

static void print_each(const char *title, const json_t *names)
{
    for (size_t i = 0; i < json_array_size(names); i++)
        print_line(title, "%.*s", SLICE_ARG(json_slice(json_array_get(names, i))));
    if (json_array_size(names) == 0)
        print_line(title, "none");
}

static void print_usage(const json_t *receipt)
{
    const json_t *usage = json_field(receipt, "usage");

    if (!usage) {
        print_line("Usage", "not known");
        return;
    }
    print_line("CPU", "%.2f s", (double)number_at(usage, "cpuMs") / 1000);
    print_line("Memory", "%.1f MB at the peak, of %lld MB",
               (double)number_at(usage, "memoryPeakBytes") / MIB, number_at(receipt, "memoryMB"));
    if (number_at(usage, "oomKills") > 0)
        print_line("Memory", "processes killed for lack of it: %lld", number_at(usage, "oomKills"));
}

static void print_hosts(const json_t *network)
{
    const json_t *hosts = json_field(network, "hosts");

    for (size_t i = 0; i < json_array_size(hosts); i++) {
        const json_t *host = json_array_get(hosts, i);
        _auto_free_ char *port = xasprintf(" port %lld", number_at(host, "port"));

        print_line("Host", "%s%s: %lld connected, %lld refused, %lld bytes sent, %lld received",
                   text_at(host, "host"), json_field(host, "port") ? port : "",
                   number_at(host, "connections"), number_at(host, "refusals"),
                   number_at(host, "bytesSent"), number_at(host, "bytesReceived"));
    }
    if (json_array_size(hosts) == 0)
        print_line("Host", "none");
    if (json_is_true(json_field(network, "hostsTruncated")))
        print_line("Incomplete", "there were more hosts than a receipt lists");
}

static void print_files(const json_t *files, bool ended)
{
    if (!files) {
        print_line("Files", "%s", ended ? "not known" : "listed once it has ended");
        return;
    }
    print_each("Created", json_field(files, "created"));
    print_each("Changed", json_field(files, "changed"));
    print_each("Deleted", json_field(files, "deleted"));
    if (json_is_true(json_field(files, "truncated")))
        print_line("Incomplete", "there were more files than a receipt lists");
}

static void print_receipt(const json_t *receipt)
{
    const json_t *mounts = json_field(receipt, "volumeMounts");
    bool ended = json_field(receipt, "endCause");

    print_line("Sandbox", "%s (%s)", text_at(receipt, "sandboxID"), text_at(receipt, "templateID"));
    print_line("Started", "%s", text_at(receipt, "startedAt"));
    if (ended)
        print_line("Ended", "%s: %s", text_at(receipt, "endedAt"), text_at(receipt, "endMessage"));
    else
        print_line("Ended", "not yet");
    print_line("Isolation", "%s%s", text_at(receipt, "isolation"),
               json_is_true(json_field(receipt, "reportedByGuest"))
                   ? " (files and memory are as its guest reported them)"
                   : "");
    print_usage(receipt);
    if (json_field(receipt, "cost"))
        print_line("Cost", "%.6f credits%s", json_number_value(json_field(receipt, "cost")),
                   ended ? "" : " settled so far");
    for (size_t i = 0; i < json_array_size(mounts); i++)
        print_line("Workspace", "%s at %s", text_at(json_array_get(mounts, i), "name"),
                   text_at(json_array_get(mounts, i), "path"));
    print_each("Secret", json_field(receipt, "secrets"));
    print_hosts(json_field(receipt, "network"));
    print_files(json_field(receipt, "files"), ended);
}

static int run_receipt(const void *options, char **args, struct error *err)
{
    const struct receipt_settings *settings = options;
    _auto_free_ char *path = remote_path("/areia/v1/sandboxes/", args[0], "/receipt");
    _auto_remote_ struct remote remote = {0};
    _auto_json_ json_t *receipt = NULL;

    if (remote_open(&remote, err) < 0 ||
        remote_json(&remote, (struct remote_call){"GET", path}, NULL, &receipt, err) < 0)
        return err->code;
    if (settings->json)
        return output_json(take_ptr(&receipt), err);
    print_receipt(receipt);
    return 0;
}

static const struct option_spec receipt_options[] = {
    {OPTION_FLAG, offsetof(struct receipt_settings, json), "json", .help = "Print a JSON object"},
    {0},
};

const struct command receipt_commands[] = {
    {
        .name = "receipt",
        .arguments = "ID",
        .summary = "Show what a sandbox did: files, hosts, secrets, usage and its end",
        .min_arguments = 1,
        .max_arguments = 1,
        .options = receipt_options,
        .settings_size = sizeof(struct receipt_settings),
        .run = run_receipt,
    },
    {0},
};
