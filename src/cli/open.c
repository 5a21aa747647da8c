/* `areia open`: signs a browser in to the web console. */
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "cli/client/remote.h"
#include "cli/command.h"

struct open_settings {
    bool print;
};

static const char *find_browser(void)
{
    bool has_desktop = getenv("DISPLAY") || getenv("WAYLAND_DISPLAY");
    const char *chosen = getenv("BROWSER");

    if (chosen && *chosen)
        return chosen;
    return has_desktop ? "xdg-open" : NULL;
}

/* Some browsers do not return until they are closed, so nothing waits for it. */
static bool start_browser(const char *browser, char *url)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    pid_t pid;

    posix_spawn_file_actions_init(&actions);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);

    int r = posix_spawnp(&pid, browser, &actions, &attributes,
                         (char *[]){(char *)browser, url, NULL}, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return r == 0;
}

static int run_open(const void *options, char **args, struct error *err)
{
    const struct open_settings *settings = options;
    const struct remote_call call = {"POST", "/areia/v1/console/links"};
    _auto_remote_ struct remote remote = {0};
    _auto_json_ json_t *link = NULL;
    const char *code = "";

    (void)args;
    if (remote_open(&remote, err) < 0 || remote_json(&remote, call, NULL, &link, err) < 0 ||
        json_require(link, "code", err) < 0 || json_read_text(link, "code", &code, err) < 0)
        return err->code;

    /* A browser sends no fragment, so the code reaches no log. */
    _auto_free_ char *start = xasprintf("%s/console/#sign-in=", remote.api_url);
    _auto_free_ char *url = remote_path(start, code, "");
    unsetenv("E2B_API_KEY"); /* the browser has no need of it */
    const char *browser = find_browser();

    puts(url);
    if (!settings->print)
        fprintf(stderr, "%s It works once, within 5 minutes.\n",
                browser && start_browser(browser, url) ? "Opening this link in your browser."
                                                       : "Open this link in a browser.");
    return 0;
}

static const struct option_spec open_options[] = {
    {OPTION_FLAG, offsetof(struct open_settings, print), "print",
     .help = "Only print the link, as for another device"},
    {0},
};

const struct command open_commands[] = {
    {
        .name = "open",
        .summary = "Open the web console, signed in with a one-time link",
        .details = "The browser is $BROWSER, or the desktop's. The session has the rights of "
                   "E2B_API_KEY,\nand lasts 7 days or until that key is revoked.",
        .options = open_options,
        .settings_size = sizeof(struct open_settings),
        .run = run_open,
    },
    {0},
};
