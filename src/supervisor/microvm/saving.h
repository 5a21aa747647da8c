/* The saved state of a VM is its shell's files: the VM's disk, and its memory as QEMU writes it. */
#pragma once

#include "supervisor/saved/image.h"
#include "supervisor/saved/saved.h"

/* Leaves the freezer in either state. */
int vm_save(const struct saved_task *task, const struct saved_source *source,
            struct saved_image *image, struct error *err);
int vm_restore(const struct saved_task *task, struct saved_image *image, struct launched *launched,
               struct error *err);
