/* Chooses the causes that get a replay. No cause saves more than its time on the critical path, so that decides. */
#pragma once

#include "sinks/replay/rank_group.h"

/* Before nodes are replayed, once their path is traced. */
void candidates_choose(struct rank_group *group);
