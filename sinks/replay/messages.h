/* Matches MPI's calls between two ranks by their times. A call that waits ends just after another rank begins one. */
#pragma once

#include "sinks/replay/rank_group.h"

/* Makes the calls that end by node `last` wait for each other, and forgets them. */
void messages_match(struct rank_group *group, node_id last);
