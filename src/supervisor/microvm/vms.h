/* What the lifecycle does otherwise for a sandbox at the `microvm` level. */
#pragma once

#include "supervisor/microvm/snapshot.h"
#include "supervisor/state.h"

static inline bool sandbox_is_vm(const struct sandbox *sandbox)
{
    return sandbox->record.spec.isolation == ISOLATION_MICROVM;
}

int vm_check_spec(const struct sandbox_spec *spec, struct error *err);

struct snapshot_recipe vm_recipe(const struct supervisor *supervisor,
                                 const struct template *template, const struct sandbox_size *size);
void vms_tend(struct supervisor *supervisor);

/* In its builder. */
int vm_launch(const struct supervisor *supervisor, const struct template *template,
              const struct record *record, struct launched *launched, struct error *err);

/* Asks the monitor to fetch the list of changed files and exit. vms_tend() kills one that is late.
 */
void vm_dismiss(struct supervisor *supervisor, struct sandbox *sandbox);
/* Why the monitor has exited by itself. */
enum end_cause vm_end_cause(const struct supervisor *supervisor, const struct sandbox *sandbox);
/* Replaces the shell's figures with the VM's own, where no bill depends on them. */
void vm_refine_usage(const struct sandbox *sandbox, struct sandbox_usage *usage);

/* oven.c. A VM stays queued until its snapshot exists. */
bool vm_awaits_snapshot(struct supervisor *supervisor, const struct sandbox *sandbox);
void oven_tend(struct supervisor *supervisor);
/* If every sandbox is to be a VM: runs the event loop until the templates in use have snapshots,
 * and makes the server leave if they cannot. */
void vms_prepare(struct supervisor *supervisor);
/* As supervisor_bake() and supervisor_expect_vms() of supervisor_client/client.h. */
int vms_bake_ahead(struct supervisor *supervisor, const struct sandbox_spec *spec,
                   struct error *err);
void vms_expect(struct supervisor *supervisor);
void vms_stop_baking(struct supervisor *supervisor);
