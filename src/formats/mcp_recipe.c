#include "formats/mcp_recipe.h"

#include <errno.h>
#include <string.h>

#include "base/random.h"

#define NAME_LENGTH_MAX 200
#define WORD_LETTERS RANDOM_ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_."

/* Names become paths. */
static bool is_word(struct slice word)
{
    return word.len > 0 && strspn(word.ptr, WORD_LETTERS) == word.len && !slice_is(word, ".") &&
           !slice_is(word, "..");
}

static int read_name(const char *name, struct mcp_recipe *recipe, struct error *err)
{
    struct slice rest = slice_of(name), owner;
    bool is_valid = rest.len <= NAME_LENGTH_MAX;

    recipe->name = name;
    if (slice_take_prefix(&rest, "github/")) {
        recipe->repository = rest.ptr;
        is_valid = is_valid && slice_take_until(&rest, '/', &owner) && is_word(owner);
    }
    if (!is_valid || !is_word(rest))
        return fail(err, -EINVAL,
                    "a name is 'github/OWNER/REPO' or one word, of up to %d letters, digits, '-', "
                    "'_' and '.'",
                    NAME_LENGTH_MAX);
    return 0;
}

/* The Python SDK puts the keys in camel case only for some names, and only in newer versions. */
static int read_commands(const json_t *server, struct mcp_recipe *recipe, struct error *err)
{
    if (json_read_text(server, "run_cmd", &recipe->run, err) < 0 ||
        json_read_text(server, "runCmd", &recipe->run, err) < 0 ||
        json_read_text(server, "install_cmd", &recipe->install, err) < 0 ||
        json_read_text(server, "installCmd", &recipe->install, err) < 0 ||
        json_read_text_map(server, "envs", &recipe->variables, err) < 0)
        return err->code;
    if (!recipe->run || !*recipe->run)
        return fail(err, -EINVAL, "%sgive 'runCmd', a command that speaks MCP on stdio",
                    recipe->repository ? "" : MCP_NO_CATALOGUE "; ");
    return 0;
}

int mcp_recipes_read(json_t *option, struct mcp_recipe recipes[static MCP_SERVERS_MAX],
                     struct error *err)
{
    const char *name;
    json_t *server;
    int count = 0;

    if (option && (!json_is_object(option) || json_object_size(option) > MCP_SERVERS_MAX))
        return fail(err, -EINVAL, "'mcp' must be an object of at most %d servers", MCP_SERVERS_MAX);

    json_object_foreach (option, name, server) {
        struct mcp_recipe *recipe = &recipes[count++];

        *recipe = (struct mcp_recipe){0};
        if (read_name(name, recipe, err) < 0 || read_commands(server, recipe, err) < 0)
            return fail_context(err, "MCP server '%.80s'", name);
    }
    return count;
}
