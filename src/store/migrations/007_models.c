#include "store/migrations.h"

const char migration_007_models[] = "";
