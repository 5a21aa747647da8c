#include "sandbox/pause/policy.h"

#include <errno.h>

#define HOUR_S INT64_C(3600)
#define CENTURY_S (HOUR_S * 24 * 36525)

int pause_retention_parse(const json_t *body, int64_t *ret_seconds, struct error *err)
{
    int64_t seconds = 0;

    if (json_read_int(body, "pausedRetentionSeconds", HOUR_S, CENTURY_S, &seconds, err) < 0)
        return err->code;
    *ret_seconds = seconds;
    return 0;
}

int pause_policy_parse(const json_t *body, struct pause_policy *policy, struct error *err)
{
    bool pauses = false, keeps_memory = true;
    json_t *auto_resume = NULL;

    if (json_read_bool(body, "autoPause", &pauses, err) < 0 ||
        json_read_bool(body, "autoPauseMemory", &keeps_memory, err) < 0 ||
        json_read_object(body, "autoResume", &auto_resume, err) < 0 ||
        json_read_bool(auto_resume, "enabled", &policy->auto_resume, err) < 0 ||
        pause_retention_parse(body, &policy->retention_s, err) < 0)
        return err->code;

    if (!keeps_memory && !pauses)
        return fail(err, -EINVAL, "'autoPauseMemory: false' needs 'autoPause'");
    if (!keeps_memory && policy->auto_resume)
        return fail(err, -EINVAL,
                    "'autoResume' cannot wake a sandbox that 'autoPauseMemory: false' left without "
                    "its processes");

    if (pauses)
        policy->on_timeout = keeps_memory ? ON_TIMEOUT_PAUSE : ON_TIMEOUT_PAUSE_FILES;
    return 0;
}
