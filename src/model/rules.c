#include "model/rules.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "store/audit.h"

#define SIMPLE_BYTES_MAX 400
#define SEARCHED_BYTES_MAX 4096

static const struct {
    const char *name, *words;
} kinds[MODEL_KIND_COUNT] = {
    [MODEL_KIND_GUESS] = {"", ""},
    [MODEL_KIND_SIMPLE] = {"simple", ""},
    [MODEL_KIND_CODING] = {"coding", "```,code,function,script,bug,traceback,python,javascript,sql,"
                                     "regex,chart,plot,csv,código,função,gráfico,planilha"},
    [MODEL_KIND_REASONING] = {"reasoning",
                              "prove,proof,derive,optimize,optimise,forecast,root cause,"
                              "step by step,trade-off,demonstre,otimize,previsão,passo a passo"},
    [MODEL_KIND_IMAGES] = {"images", ""},
};

const char *model_kind_name(enum model_kind kind)
{
    return kinds[kind].name;
}

int model_kind_parse(const char *name, enum model_kind *ret_kind, struct error *err)
{
    for (enum model_kind kind = MODEL_KIND_SIMPLE; kind < MODEL_KIND_COUNT; kind++) {
        if (strcmp(name, kinds[kind].name) == 0) {
            *ret_kind = kind;
            return 0;
        }
    }
    return fail(err, -EINVAL, "the kind of task is simple, coding, reasoning or images");
}

int model_rules_load(struct store *store, struct model_rules *rules, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};
    enum model_kind kind;

    for (kind = 0; kind < MODEL_KIND_COUNT; kind++) {
        rules->of[kind].models[0] = '\0';
        slice_copy(slice_of(kinds[kind].words), rules->of[kind].words, RULE_LIST_SIZE);
    }
    if (store_query(store, "SELECT kind, models, words FROM model_rules", NULL, &rows, err) < 0)
        return err->code;

    for (size_t i = 0; i < rows.count; i++) {
        const struct store_value *row = store_row(&rows, i);

        if (model_kind_parse(row[0].bytes.ptr, &kind, err) < 0)
            continue;
        slice_copy(row[1].bytes, rules->of[kind].models, RULE_LIST_SIZE);
        if (row[2].bytes.len > 0)
            slice_copy(row[2].bytes, rules->of[kind].words, RULE_LIST_SIZE);
    }
    return 0;
}

int model_rule_save(struct store *store, enum model_kind kind, const char *models,
                    const char *words, struct error *err)
{
    if (slice_of(models).len >= RULE_LIST_SIZE || slice_of(words).len >= RULE_LIST_SIZE)
        return fail(err, -EINVAL, "a rule's models, and its words, take at most %d bytes",
                    RULE_LIST_SIZE - 1);
    return audit_run(
        store, (struct audit_event){NULL, "model.rule", kinds[kind].name},
        "INSERT INTO model_rules (kind, models, words)"
        " VALUES ($1, COALESCE($2, ''), COALESCE($3, '')) ON CONFLICT (kind) DO UPDATE"
        " SET models = COALESCE($2, model_rules.models), words = COALESCE($3, model_rules.words)",
        STORE_ARGS(STORE_TEXT(kinds[kind].name), models ? STORE_TEXT(models) : STORE_NULL,
                   words ? STORE_TEXT(words) : STORE_NULL),
        err);
}

static bool is_letter(char byte)
{
    return isalnum((unsigned char)byte) || (unsigned char)byte > 0x7f;
}

/* Only whole words count: "prove" is not in "improve". */
static bool has_word(const char *text, const char *word)
{
    size_t length = strlen(word);

    for (const char *at = text; length > 0 && (at = strcasestr(at, word)); at++)
        if (!(at > text && isalnum((unsigned char)word[0]) && is_letter(at[-1])) &&
            !(isalnum((unsigned char)word[length - 1]) && is_letter(at[length])))
            return true;
    return false;
}

static bool find_word(const char *text, const char *words,
                      char ret_grounds[static GUESS_GROUNDS_SIZE])
{
    struct slice rest = slice_of(words), listed;
    char word[GUESS_GROUNDS_SIZE - sizeof "it says ''"];

    while (slice_take_field(&rest, ',', &listed))
        if (slice_copy(slice_trim(listed), word, sizeof word) && has_word(text, word))
            return snprintf(ret_grounds, GUESS_GROUNDS_SIZE, "it says '%s'", word) > 0;
    return false;
}

static void gather_last_question(const struct chat *chat, struct buffer *text)
{
    const json_t *last = NULL;

    for (size_t i = json_array_size(chat->messages); !last && i > 0; i--)
        if (message_is_from(json_array_get(chat->messages, i - 1), "user"))
            last = json_array_get(chat->messages, i - 1);

    _auto_json_ json_t *parts = message_parts(last);
    for (size_t i = 0; i < json_array_size(parts); i++) {
        struct slice part = json_slice(json_field(json_array_get(parts, i), "text"));

        part.len = MIN(part.len, text->max - text->len);
        buffer_append(text, part);
        buffer_append_byte(text, '\n');
    }
}

static enum model_kind because(enum model_kind kind, const char *grounds,
                               char ret_grounds[static GUESS_GROUNDS_SIZE])
{
    (void)snprintf(ret_grounds, GUESS_GROUNDS_SIZE, "%s", grounds);
    return kind;
}

enum model_kind model_kind_guess(const struct model_rules *rules, const struct chat *chat,
                                 char ret_grounds[static GUESS_GROUNDS_SIZE])
{
    _auto_buffer_ struct buffer text = BUFFER(SEARCHED_BYTES_MAX);

    if (chat->image_count > 0)
        return because(MODEL_KIND_IMAGES, "it has an image", ret_grounds);

    gather_last_question(chat, &text);
    for (enum model_kind kind = MODEL_KIND_IMAGES; kind >= MODEL_KIND_SIMPLE; kind--)
        if (find_word(buffer_text(&text), rules->of[kind].words, ret_grounds))
            return kind;
    if (chat->tools)
        return because(MODEL_KIND_CODING, "it comes with tools", ret_grounds);
    return text.len <= SIMPLE_BYTES_MAX ? because(MODEL_KIND_SIMPLE, "it is short", ret_grounds)
                                        : because(MODEL_KIND_CODING, "it is long", ret_grounds);
}

/* A model that was removed since the rule was made is left out. */
static int list_named(struct store *store, const char *names, struct model_list *list,
                      struct error *err)
{
    struct slice rest = slice_of(names), listed;
    char name[MODEL_NAME_SIZE];
    struct model model;

    while (slice_take_field(&rest, ',', &listed) && slice_copy(listed, name, sizeof name)) {
        int r = model_find(store, name, &model, err);
        if (r >= 0)
            model_list_add(list, &model);
        else if (r != -ENOENT)
            return r;
    }
    return 0;
}

int model_ladder(struct store *store, const struct model_rules *rules, enum model_kind kind,
                 struct model_list *ladder, struct error *err)
{
    _auto_model_list_ struct model_list all = {0};
    const char *names = rules->of[kind].models;

    if ((*names ? list_named(store, names, &all, err) : model_list_own(store, &all, err)) < 0)
        return err->code;
    for (size_t i = 0; i < all.count; i++)
        if (model_is_priced(&all.items[i]) &&
            (kind != MODEL_KIND_IMAGES || all.items[i].has_images))
            model_list_add(ladder, &all.items[i]);

    if (*names || kind == MODEL_KIND_SIMPLE || ladder->count == 0)
        return 0;
    return (int)(kind == MODEL_KIND_REASONING ? ladder->count - 1 : (ladder->count - 1) / 2);
}

int model_rules_describe(struct store *store, json_t **ret_rules, struct error *err)
{
    _auto_json_ json_t *described = json_array();
    struct model_rules rules;

    if (model_rules_load(store, &rules, err) < 0)
        return err->code;
    for (enum model_kind kind = MODEL_KIND_SIMPLE; kind < MODEL_KIND_COUNT; kind++) {
        _auto_model_list_ struct model_list ladder = {0};

        int first = model_ladder(store, &rules, kind, &ladder, err);
        if (first < 0)
            return first;

        json_t *names = json_array();
        for (size_t i = 0; i < ladder.count; i++)
            json_array_append_new(names, json_string(ladder.items[i].name));
        json_array_append_new(described,
                              json_pack("{ss so sO? sb so}", "kind", kinds[kind].name, "models",
                                        names, "first", json_array_get(names, (size_t)first),
                                        "isDefault", !*rules.of[kind].models, "words",
                                        json_from_bytes(slice_of(rules.of[kind].words))));
    }
    *ret_rules = take_ptr(&described);
    return 0;
}
