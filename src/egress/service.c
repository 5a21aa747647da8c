#include "egress/service.h"

#include "base/thread.h"
#include "network/link.h"

bool service_tell_gateway(struct service *service, json_t *message, int64_t deadline)
{
    WITH_LOCK(&service->link_lock);

    bool sent = service->link_fd >= 0 && link_send(service->link_fd, message, deadline) >= 0;
    json_decref(message);
    return sent;
}
