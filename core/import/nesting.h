/* Makes another tool's slices nest. A slice that is taken for the child of one that it outlasts gets all that follows
 * into the wrong place in the tree, and shares above 100%. */
#pragma once

#include "core/import/model.h"

/* The threads' items must be sorted and paired. May add threads. */
void import_nest_slices(struct import *import, struct imported_process *process);
