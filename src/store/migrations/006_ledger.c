#include "store/migrations.h"

#define TEAM "  team_id TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,"
#define PURPOSE               \
    "  kind TEXT NOT NULL,"   \
    "  item TEXT NOT NULL,"   \
    "  key_id TEXT NOT NULL," \
    "  task_id TEXT NOT NULL,"
#define USAGE                          \
    "  amount BIGINT NOT NULL,"        \
    "  input_tokens BIGINT NOT NULL,"  \
    "  output_tokens BIGINT NOT NULL," \
    "  sandbox_ms BIGINT NOT NULL,"

/* Amounts are in millionths of a credit, and a day is counted from 1970 in UTC. */
const char migration_006_ledger[] =
    "ALTER TABLE sandboxes ADD COLUMN payer_key_id TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE sandboxes ADD COLUMN payer_task_id TEXT NOT NULL DEFAULT '';"

    /* Rows are only ever added. `prepaid` is 0 for usage from before the team had a balance. */
    "CREATE TABLE credit_entries (" TEAM PURPOSE USAGE "  number BIGINT NOT NULL,"
    "  id TEXT NOT NULL,"
    "  at_ms BIGINT NOT NULL,"
    "  prepaid BIGINT NOT NULL,"
    "  PRIMARY KEY (team_id, number),"
    "  UNIQUE (team_id, id));"

    /* Reservations. The usage is what a crash would charge. */
    "CREATE TABLE credit_holds (" TEAM PURPOSE USAGE "  id TEXT PRIMARY KEY,"
    "  owner TEXT NOT NULL,"
    "  held BIGINT NOT NULL,"
    "  prepaid BIGINT NOT NULL,"
    "  since_ms BIGINT NOT NULL,"
    "  hourly_price BIGINT NOT NULL);"

    /* The other tables sum up those two, and change in the same transaction. */
    "CREATE TABLE credit_balances (" TEAM "  balance BIGINT NOT NULL,"
    "  held BIGINT NOT NULL,"
    "  PRIMARY KEY (team_id),"
    "  CHECK (held >= 0 AND balance >= held));"

    /* `subject` is "team", "key:ID" or "task:ID"; "task:" has the cap of every task. */
    "CREATE TABLE credit_counters (" TEAM "  subject TEXT NOT NULL,"
    "  cap BIGINT,"
    "  period BIGINT NOT NULL DEFAULT 0,"
    "  held BIGINT NOT NULL DEFAULT 0 CHECK (held >= 0),"
    "  spent BIGINT NOT NULL DEFAULT 0,"
    "  day BIGINT NOT NULL DEFAULT 0,"
    "  spent_in_day BIGINT NOT NULL DEFAULT 0,"
    "  month BIGINT NOT NULL DEFAULT 0,"
    "  spent_in_month BIGINT NOT NULL DEFAULT 0,"
    "  PRIMARY KEY (team_id, subject));"
    "CREATE INDEX credit_standing_caps ON credit_counters (team_id, subject)"
    "  WHERE cap IS NOT NULL AND subject NOT LIKE 'task:_%';"

    "CREATE TABLE credit_days (" TEAM PURPOSE USAGE "  day BIGINT NOT NULL,"
    "  entries BIGINT NOT NULL,"
    "  PRIMARY KEY (team_id, day, task_id, key_id, kind, item));"
    "CREATE INDEX credit_days_by_task ON credit_days (team_id, task_id) WHERE task_id <> '';";
