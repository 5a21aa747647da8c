/* The host's side of contract/parking.h. The guest is hostile: nothing that it sends is
 * interpreted, and every wait for it has a deadline. Those that wait need it thawed. */
#pragma once

#include "contract/parking.h"
#include "supervisor/namespace/launch.h"

/* Returns a "locker": a socket with the guest's descriptors unread in it. -EAGAIN if the guest
 * could not stop its threads. */
int parking_park(int guest_pidfd, int *ret_locker, struct error *err);
/* A locker with new descriptors, for a guest whose own are lost. It replaces RUN/guests/ID. */
int parking_fill_locker(const struct site *site, const char *id, int *ret_locker,
                        struct error *err);
/* Does not wait. `new_id` is empty unless the sandbox is a fork. */
int parking_resume(int guest_pidfd, int locker, const char *new_id, struct error *err);

int parking_ask_key(int guest_pidfd, uint8_t ret_key[static PARKING_KEY_SIZE], struct error *err);
int parking_give_key(int guest_pidfd, const uint8_t key[static PARKING_KEY_SIZE],
                     struct error *err);
