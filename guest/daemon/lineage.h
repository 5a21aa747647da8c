/* Finds the processes of one job in /proc, and signals them. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

/* Both return how many live processes they found. They signal whole process groups, which a
 * process that is forking cannot outrun. That reaches no other job, because a group lies within
 * one session, and every job starts with a session of its own. */

/* Everything below `ancestor`, but not that process itself. */
size_t lineage_signal_descendants(pid_t ancestor, int signal);
/* The members of a session and everything below them. */
size_t lineage_signal_session(pid_t session, int signal);
