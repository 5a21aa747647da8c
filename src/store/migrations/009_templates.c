#include "store/migrations.h"

const char migration_009_templates[] = "";
