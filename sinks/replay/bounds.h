/* Where frames, and the stretches of a run that are followed, begin and end. Of roots that overlap on several threads,
 * only the first is followed. */
#pragma once

#include "sinks/replay/process_replay.h"

void bounds_frame_begin(struct follower *follower, uint64_t number, int64_t ns);
void bounds_frame_end(struct follower *follower, uint64_t number, int64_t begin_ns, int64_t end_ns, bool is_measured);
/* Ends and begins, at this node, the frames that the report has told of. */
void bounds_pass_frame_edge(struct process_replay *replay, node_id node);
/* Leaves out the silence that ends at `ns`, if the capture window was closed then. Threads may be forgotten. */
void bounds_skip_uncaptured(struct process_replay *replay, int64_t ns, bool is_sample);
int64_t bounds_captured_end(const struct process_replay *replay, int64_t end_ns);
/* `goes_on` unless the process ends here. */
void bounds_end_intervals(struct process_replay *replay, int64_t ns, bool goes_on);
/* Once intervals have ended: moves all that is left into the totals. */
void bounds_settle(struct rank_group *group);
void bounds_reset(struct sink *sink, int64_t ns);
