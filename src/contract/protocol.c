#include "contract/protocol.h"

#include <string.h>

#define TIMEOUT_MAX_MS (INT64_C(1000) * 3600 * 24 * 3660)
#define IS_TERMINATED(text) (memchr(text, 0, sizeof(text)) != NULL)

bool request_is_well_formed(const struct supervisor_request *request)
{
    for (size_t i = 0; i < SANDBOX_WORKSPACES_MAX; i++)
        if (!IS_TERMINATED(request->saved.workspaces[i].id))
            return false;
    return request->kind < REQUEST_KIND_COUNT && IS_TERMINATED(request->id) &&
           IS_TERMINATED(request->spec.template_name) && IS_TERMINATED(request->path) &&
           IS_TERMINATED(request->workspace.id) && IS_TERMINATED(request->workspace.target_id) &&
           IS_TERMINATED(request->layer.id) && IS_TERMINATED(request->layer.holder) &&
           IS_TERMINATED(request->saved.id) && request->timeout_ms >= 0 &&
           request->timeout_ms <= TIMEOUT_MAX_MS;
}
