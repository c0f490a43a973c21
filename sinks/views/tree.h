/* Zones as trees. These are rebuilt from the paths, since a user's file may be in any order. */
#pragma once

#include "sinks/views/listing.h"

enum { TREE_HIDES_EMPTY = 1 /* zones whose figures are all zero */, TREE_BRIEF = 2 /* half as many rows */ };

/* Takes the headings, the figures and the order from `listing`. */
void tree_show(struct view *view, const report_zone_list *zones, unsigned traits, const struct listing *listing);
/* The `most` heaviest by the number at `offset`, with parents first. */
report_stack_node_list tree_heaviest(struct view *view, const report_zone_list *zones, size_t offset, size_t most);
