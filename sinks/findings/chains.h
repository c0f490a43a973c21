/* The chain of waits that leads from the leading thread to a cause. */
#pragma once

#include "sinks/findings/finding_context.h"

/* Fills `through` with the waits that lead to the thread of this key. It stays empty if there are none. */
void chains_describe(const struct finding_context *context, const struct cause *cause, uint32_t thread,
                     report_wait_link_list *through);
/* As "train (train.py:40) waits for rank 1, which"; empty without a chain. */
const char *chains_words(struct arena *arena, const report_wait_link_list *through);
