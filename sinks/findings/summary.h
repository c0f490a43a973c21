/* Says in a sentence or two what bounds a run: what its critical path is mostly made of in the steady state. */
#pragma once

#include "sinks/findings/finding_context.h"

/* Sets the report's `summary`. The context need not have a replay. */
void summary_make(const struct finding_context *context);
/* After that: why the job died or stopped takes the place of what bounded it. */
void summary_raise_alarm(const struct finding_context *context, text_list sentences, const char *advice);
/* Last: says that the job was killed, unless an alarm does. */
void summary_note_ending(const struct finding_context *context);
