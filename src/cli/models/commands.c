#include "cli/command.h"
#include "cli/models/models.h"
#include "model/chat.h"
#include "model/plan.h"

#define AT(field) offsetof(struct models_settings, field)
#define DATA_OPTION {OPTION_GROUP, AT(instance), .group = instance_options}
#define JSON_OPTION {OPTION_FLAG, AT(json), "json", .help = "Print JSON"}

static const struct option_spec plain_options[] = {DATA_OPTION, {0}};
static const struct option_spec list_options[] = {DATA_OPTION, JSON_OPTION, {0}};

static const struct option_spec provider_options[] = {
    DATA_OPTION,
    {OPTION_TEXT, AT(kind), "kind", .placeholder = "KIND",
     .help = "Its wire format: openai, anthropic or gemini"},
    {OPTION_TEXT, AT(url), "url", .placeholder = "URL",
     .help = "Its base URL, as its own client takes it"},
    {OPTION_FLAG, AT(no_key), "no-key", .help = "It needs no key, so do not read one"},
    {0},
};

static const struct option_spec model_options[] = {
    DATA_OPTION,
    {OPTION_TEXT, AT(provider), "provider", .placeholder = "NAME", .help = "Who serves it"},
    {OPTION_TEXT, AT(remote_id), "id", .placeholder = "ID",
     .help = "What the provider calls it (default: its name)"},
    {OPTION_TEXT, AT(input_price), "input-price", .placeholder = "CREDITS",
     .help = "For a million tokens of input"},
    {OPTION_TEXT, AT(output_price), "output-price", .placeholder = "CREDITS",
     .help = "For a million tokens of output, reasoning included"},
    {OPTION_TEXT, AT(cached_price), "cached-price", .placeholder = "CREDITS",
     .help = "For a million that the provider had cached (default: as input)"},
    {OPTION_NUMBER, AT(max_output), "max-output", .placeholder = "TOKENS", .min = 1,
     .max = CHAT_TOKENS_MAX, .help = "The longest reply that it can give"},
    {OPTION_FLAG, AT(tools), "tools", .help = "It makes tool calls (the default)"},
    {OPTION_FLAG, AT(no_tools), "no-tools", .help = "It makes none, so tasks use fenced code"},
    {OPTION_FLAG, AT(images), "images", .help = "It sees images (the default but for kind openai)"},
    {OPTION_FLAG, AT(no_images), "no-images", .help = "It sees none"},
    JSON_OPTION,
    {0},
};

static const struct option_spec sync_options[] = {
    DATA_OPTION,
    {OPTION_GROUP, AT(master), .group = master_options},
    {0},
};

static const struct option_spec rule_options[] = {
    DATA_OPTION,
    {OPTION_TEXT, AT(words), "words", .placeholder = "WORD,...",
     .help = "A request that has one of these is of this kind"},
    {OPTION_FLAG, AT(reset), "reset", .help = "Return to the default models and words"},
    JSON_OPTION,
    {0},
};

const struct command model_commands[] = {
    {
        .name = "provider add",
        .arguments = "NAME",
        .summary = "Add or replace a provider of models",
        .details = "Its key comes from standard input or a prompt, and goes into the vault.\n"
                   "These names are presets, which need neither --kind nor --url:\n"
                   "  openai anthropic gemini deepseek openrouter ollama llamacpp vllm",
        .min_arguments = 1,
        .max_arguments = 2, /* so that a key among them gets an explanation */
        .options = provider_options,
        .settings_size = sizeof(struct models_settings),
        .run = run_provider_add,
    },
    {
        .name = "provider ls",
        .summary = "List the providers",
        .options = list_options,
        .settings_size = sizeof(struct models_settings),
        .run = run_provider_list,
    },
    {
        .name = "provider rm",
        .arguments = "NAME",
        .summary = "Delete a provider with its key and its models",
        .min_arguments = 1,
        .max_arguments = 1,
        .options = plain_options,
        .settings_size = sizeof(struct models_settings),
        .run = run_provider_remove,
    },
    {
        .name = "model add",
        .arguments = "NAME",
        .summary = "Offer a model at a price, or change one",
        .details =
            "For a model that exists, only the given options change, and `areia model sync`\n"
            "leaves it alone from then on.",
        .min_arguments = 1,
        .max_arguments = 1,
        .options = model_options,
        .settings_size = sizeof(struct models_settings),
        .run = run_model_add,
    },
    {
        .name = "model sync",
        .arguments = "[PROVIDER]",
        .summary = "Offer the models that providers list, as PROVIDER/ID",
        .details =
            "A price in the list counts a dollar as a credit. A model without one is refused\n"
            "until `areia model add` gives it one. Give the master key's options if the\n"
            "server has them: it opens the providers' keys.",
        .max_arguments = 1,
        .options = sync_options,
        .settings_size = sizeof(struct models_settings),
        .run = run_model_sync,
    },
    {
        .name = "model ls",
        .summary = "List the models, with their prices for a million tokens",
        .options = list_options,
        .settings_size = sizeof(struct models_settings),
        .run = run_model_list,
    },
    {
        .name = "model rm",
        .arguments = "NAME",
        .summary = "Stop offering a model",
        .min_arguments = 1,
        .max_arguments = 1,
        .options = plain_options,
        .settings_size = sizeof(struct models_settings),
        .run = run_model_remove,
    },
    {
        .name = "model rule",
        .arguments = "KIND [MODEL...]",
        .summary = "Say which models `auto` takes for a kind of task",
        .details = "KIND is simple, coding, reasoning or images. The first model is tried first.\n"
                   "The later ones take over after repeated failure, or when a provider is down.",
        .min_arguments = 1,
        .max_arguments = 1 + PLAN_MODELS_MAX,
        .options = rule_options,
        .settings_size = sizeof(struct models_settings),
        .run = run_model_rule,
    },
    {
        .name = "model rules",
        .summary = "Show how `auto` chooses",
        .options = list_options,
        .settings_size = sizeof(struct models_settings),
        .run = run_model_rules,
    },
    {0},
};
