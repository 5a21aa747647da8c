/* What a job tells its client: a JSON object a line. A client that has left is -ECANCELED. */
#pragma once

#include "job/job.h"

/* Frees `event`. */
int job_emit(struct job_cycle *job, json_t *event, struct error *err);
/* `type` is "stdout" or "stderr". Bytes that are not UTF-8 come in base64 as well. */
int job_emit_output(struct job_cycle *job, const char *type, struct slice bytes, struct error *err);
int job_emit_data(struct job_cycle *job, struct slice bytes, struct error *err);
int job_notice(struct job_cycle *job, struct error *err, const char *format, ...) _printf_(3, 4);

/* Call it a few times a second while waiting. It keeps the client from giving up on a quiet job,
 * and fails when there is no reason to wait any longer. */
int job_check_in(struct job_cycle *job, struct error *err);

json_t *job_base64(struct slice bytes);
