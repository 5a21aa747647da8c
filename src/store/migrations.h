/* The schema, as numbered scripts in migrations/. A script that was released never changes. */
#pragma once

extern const char migration_001_core[];
extern const char migration_002_vault[] __attribute__((weak));
extern const char migration_003_network[] __attribute__((weak));
