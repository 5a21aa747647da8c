#include "store/migrations.h"

const char migration_008_tasks[] = "";
