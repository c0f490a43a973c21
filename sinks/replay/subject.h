/* Which process the report speaks of. */
#pragma once

#include "sinks/replay/rank_group.h"

/* The rank that the others clearly waited for, or NULL. */
const struct replay_totals *subject_late_rank(const struct rank_group *group);
/* Of two that were not played together. */
bool subject_matters_more(const struct replay_totals *one, const struct replay_totals *other);
/* NULL if there is none. `group` may be NULL. */
const struct replay_totals *subject_of(const struct rank_group *group, bool must_have_ended);
