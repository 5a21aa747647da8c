/* A build's request, the variables in its arguments, and references to templates. */
#include <stdlib.h>
#include <string.h>

#include "builder/expand.h"
#include "builder/recipe.h"
#include "template/reference.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_text(const char *text)
{
    _auto_json_ json_t *variables = json_pack("{s:s, s:s}", "A", "é$A", "B", "");
    _auto_free_ char *expanded = NULL;
    struct template_reference reference;
    struct error err;

    if (expand_variables(text, variables, &expanded, &err) == 0 && !strchr(text, '$') &&
        strcmp(text, expanded) != 0)
        abort();
    if (template_reference_parse(text, &reference, &err) == 0 &&
        (strpbrk(reference.name, "/:, ") || strpbrk(reference.tag, "/:, ")))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = {(const char *)data, size};
    _auto_free_ char *text = slice_dup(input);
    _auto_recipe_ struct recipe recipe = {0};
    _auto_json_ json_t *body = NULL;
    struct error err;

    check_text(text);
    if (json_parse_object(input, &body, &err) < 0 || recipe_parse(body, &recipe, &err) < 0)
        return 0;
    if (!!recipe.image + !!recipe.template + !!recipe.archive != 1)
        abort();
    for (size_t i = 0; i < recipe.step_count; i++)
        if (recipe.steps[i].type == STEP_COPY && strpbrk(recipe.steps[i].upload, "/."))
            abort();
    return 0;
}
