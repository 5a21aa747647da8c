#include "cli/task/recall.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "store/team.h"

#define FORMAT_VERSION 1
#define RECORD_MAX (4 * MIB)

static char *state_folder(void)
{
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");

    if (state && *state == '/')
        return xasprintf("%s/areia", state);
    return home && *home ? xasprintf("%s/.local/state/areia", home) : NULL;
}

static char *record_path(const char *folder, const struct remote *remote)
{
    char key_id[API_KEY_ID_SIZE];

    api_key_id(slice_of(remote->key), key_id);
    return xasprintf("%s/last-task-%s.json", folder, key_id);
}

json_t *recall_load(const struct remote *remote)
{
    _auto_free_ char *folder = state_folder();
    _auto_free_ char *path = folder ? record_path(folder, remote) : NULL;
    _auto_buffer_ struct buffer text = BUFFER(RECORD_MAX);
    _auto_json_ json_t *record = NULL;
    json_t *inputs = NULL;
    struct error ignored;

    if (!path || file_read(AT_FDCWD, path, &text, &ignored) < 0 ||
        json_parse_object(buffer_slice(&text), &record, &ignored) < 0 ||
        json_integer_value(json_field(record, "version")) != FORMAT_VERSION ||
        json_read_text_list(record, "inputs", &inputs, &ignored) < 0 ||
        !json_is_string(json_field(record, "taskID")))
        return NULL;
    return take_ptr(&record);
}

void recall_store(const struct remote *remote, const char *id, const char *const *paths)
{
    _auto_free_ char *folder = state_folder(), *here = get_current_dir_name();
    _auto_json_ json_t *inputs = json_array();
    struct error ignored;

    if (!folder || !here || directory_make(folder, 0700, &ignored) < 0)
        return;
    for (; *paths; paths++)
        json_array_append_new(inputs, **paths == '/' ? json_string(*paths)
                                                     : json_sprintf("%s/%s", here, *paths));

    _auto_json_ json_t *record =
        json_pack("{s:i, s:s, s:O}", "version", FORMAT_VERSION, "taskID", id, "inputs", inputs);
    _auto_free_ char *path = record_path(folder, remote), *text = json_to_text(record);
    file_replace(path, slice_of(text), 0600, false, &ignored);
}
