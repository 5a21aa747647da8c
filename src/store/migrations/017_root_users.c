#include "store/migrations.h"

/* The sandboxes that were restored on a shared root, and so may run on a fetched copy of it. */
const char migration_017_root_users[] = "CREATE TABLE root_users ("
                                        "  sandbox_id TEXT NOT NULL,"
                                        "  root TEXT NOT NULL,"
                                        "  since_ms BIGINT NOT NULL,"
                                        "  PRIMARY KEY (sandbox_id, root));";
