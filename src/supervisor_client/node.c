#include "supervisor_client/node.h"

#include "supervisor_client/call.h"

int supervisor_room(const struct instance *instance, struct host_room *ret_room, struct error *err)
{
    struct supervisor_reply reply;

    if (supervisor_call(instance, (struct call){REQUEST_ROOM, .ret_reply = &reply}, err) < 0)
        return err->code;
    *ret_room = reply.room;
    return 0;
}

int supervisor_set_fence(const struct instance *instance, int64_t deadline, struct error *err)
{
    return supervisor_call(instance, (struct call){REQUEST_FENCE, .request.fence = deadline}, err);
}
