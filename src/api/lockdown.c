#include "api/lockdown.h"

#include "lockdown/lockdown.h"
#include "store/postgres/files.h"
#include "store/store.h"

#define PATHS_MAX (128 * KIB)

/* The keys and the object store's credentials have been read by now, and the supervisor opens the
 * TLS files. That leaves the database's. */
int gateway_lock_down(const struct instance *instance, const char *folder, struct error *err)
{
    _auto_buffer_ struct buffer paths = BUFFER(PATHS_MAX);
    _auto_free_ char *url = NULL;

    if (instance_become_gateway(instance, err) < 0 ||
        store_locate(folder, instance->database, &url, err) < 0)
        return err->code;
    if (url)
        postgres_list_files(url, &paths);
    return lockdown_enter(&(struct lockdown){folder, instance->run, buffer_slice(&paths)}, err);
}
