#include "store/migrations.h"

const char migration_006_ledger[] = "";
