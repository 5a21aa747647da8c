#include "store/migrations.h"

const char migration_010_isolation[] = "";
