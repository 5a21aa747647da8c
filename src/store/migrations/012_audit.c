#include "store/migrations.h"

/* `team` is a name and no reference, so that a team's entries outlive it. */
const char migration_012_audit[] = "CREATE TABLE audit ("
                                   "  number BIGINT PRIMARY KEY,"
                                   "  time_ms BIGINT NOT NULL,"
                                   "  team_id TEXT NOT NULL,"
                                   "  team TEXT NOT NULL,"
                                   "  actor TEXT NOT NULL,"
                                   "  request TEXT NOT NULL,"
                                   "  action TEXT NOT NULL,"
                                   "  subject TEXT NOT NULL);"
                                   "CREATE INDEX audit_by_team ON audit (team_id, number);";
