/* The guest's side of contract/parking.h. Both calls are for the main thread. */
#pragma once

#include "base/error.h"

/* Before any other thread starts. */
int parking_prepare(struct error *err);
/* Obeys the orders that have come, and returns only when the guest is not parked. */
void parking_obey(void);
