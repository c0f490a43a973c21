/* Writes a host's outputs from its recording, and after the last time removes that. */
#pragma once

#include "core/job.h"

/* `has_exited` says that the host left normally, though it could not note that in its recording. */
struct job_reply export_job_perform(const struct job *job, bool has_exited);
