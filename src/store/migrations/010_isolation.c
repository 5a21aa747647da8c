#include "store/migrations.h"

/* Both hold an enum isolation. */
const char migration_010_isolation[] =
    "ALTER TABLE teams ADD COLUMN least_isolation BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN isolation BIGINT NOT NULL DEFAULT 0;";
