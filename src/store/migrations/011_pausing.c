#include "store/migrations.h"

const char migration_011_pausing[] = "";
