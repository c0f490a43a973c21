/* Which of the user's modules, functions and lines launched some kernels. */
#pragma once

#include "sinks/findings/evidence.h"

/* For the kernels whose time the fix would remove from the steady state. The most time first. */
evidence_list evidence_in_users_code(const struct finding_context *context, enum fix fix);
/* As "aten::item in log_norms", for a place inside one of PyTorch's operators. NULL if no more is known than that. */
const char *users_code_around(const struct finding_context *context, const struct report_evidence *place);
