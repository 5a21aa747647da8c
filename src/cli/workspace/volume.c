#include "cli/workspace/volume.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "cli/client/output.h"
#include "http/head.h"
#include "workspace/workspace.h"

int volume_connect(struct volume *volume, const char *key_file, struct error *err)
{
    _auto_wipe_buffer_ struct buffer text = BUFFER(VOLUME_KEY_MAX);

    buffer_reserve(&text, text.max);
    if (key_file && file_read(AT_FDCWD, key_file, &text, err) < 0)
        return fail_context(err, "--key-file");

    /* A key that was meant and is empty must not make a workspace without one. */
    const char *variable = getenv(WORKSPACE_KEY_VARIABLE);
    struct slice key = slice_trim(key_file ? buffer_slice(&text) : slice_of(variable));
    if (key_file || variable) {
        if (key.len == 0 || key.len > VOLUME_KEY_MAX || !http_is_field_value(key))
            return fail(err, -EINVAL, "%s must hold the key as one line of text",
                        key_file ?: WORKSPACE_KEY_VARIABLE);
        volume->key_header = xasprintf(WORKSPACE_KEY_HEADER ": %.*s", SLICE_ARG(key));
    }
    return remote_open(&volume->remote, err);
}

int volume_open(struct volume *volume, const char *name, const char *key_file, struct error *err)
{
    _auto_free_ char *path = remote_path("/volumes/", name, "");
    _auto_json_ json_t *reply = NULL;
    const char *id = "", *token = "";

    if (volume_connect(volume, key_file, err) < 0 ||
        remote_json(&volume->remote, (struct remote_call){"GET", path}, NULL, &reply, err) < 0 ||
        json_read_text(reply, "volumeID", &id, err) < 0 ||
        json_read_text(reply, "token", &token, err) < 0)
        return err->code;
    if (!http_is_token(slice_of(token)))
        return fail(err, -EBADMSG, "the server sent no token for the workspace");
    if (json_is_true(json_field(reply, "customerKey")) && !volume->key_header)
        return fail(err, -EPERM,
                    "workspace '%s' needs its key; give --key-file, or set " WORKSPACE_KEY_VARIABLE,
                    name);

    volume->content_path = remote_path("/volumecontent/", id, "");
    volume->token_header = xasprintf("Authorization: Bearer %s", token);
    return 0;
}

void volume_close(struct volume *volume)
{
    if (volume->key_header)
        explicit_bzero(volume->key_header, strlen(volume->key_header));
    free(take_ptr(&volume->key_header));
    free(take_ptr(&volume->token_header));
    free(take_ptr(&volume->content_path));
    remote_close(&volume->remote);
}

int volume_perform(struct volume *volume, struct volume_call call, json_t **ret_reply,
                   struct error *err)
{
    _auto_free_ char *start = xasprintf("%s/%s?path=", volume->content_path, call.route);
    _auto_free_ char *path = remote_path(start, call.path, call.query ?: "");
    const struct remote_call request = {
        .method = call.method,
        .path = path,
        .headers = {volume->token_header, volume->key_header},
        .upload = call.upload,
        .receive = call.receive,
        .context = call.context,
        .patient = call.upload == stdin,
    };

    return call.receive ? remote_perform(&volume->remote, &request, err)
                        : remote_json(&volume->remote, request, NULL, ret_reply, err);
}

void volume_skip(struct volume *volume, const char *path, const char *reason)
{
    _auto_free_ char *shown = output_printable(slice_of(path));

    fprintf(stderr, "areia: left out %s: %s\n", shown, reason);
    volume->totals.skipped++;
}
