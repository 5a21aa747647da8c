/* Turns what a tool wrote to a file into one error. The text quotes a tenant's names, so it goes
 * through slice_copy_printable(). */
#pragma once

#include "base/error.h"
#include "base/slice.h"

int complaint_of_cp(int fd, struct error *err);

struct complaint {
    int pid; /* the process that it is about, as CRIU numbers it; or 0 */
    char reason[320];
};

void complaint_parse_criu(struct slice log, struct complaint *ret_complaint);
void complaint_of_criu(int fd, struct complaint *ret_complaint);
