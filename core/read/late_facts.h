/* What only a process's parent knows, and only once the sampler has finished: it is added to the process's companion.
 */
#pragma once

#include "core/base.h"

struct late_fact {
    uint64_t key;     /* of FACT_SAMPLING */
    const char *text; /* NULL to leave it out */
};

/* Does nothing if the process has no companion in the folder. */
void late_facts_add(const char *folder, uint32_t pid, const struct late_fact *facts, size_t count);
