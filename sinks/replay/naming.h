/* Gives places to a process's zones, stacks, calls and GPU work, and tells from their names what they are. */
#pragma once

#include "sinks/replay/process_replay.h"

const struct meaning *naming_learn_zone(struct process_replay *replay, uint32_t zone);

static inline const struct meaning *naming_zone(struct process_replay *replay, uint32_t zone)
{
    return likely(zone < replay->zones.count && replay->zones.items[zone].is_known) ? &replay->zones.items[zone]
                                                                                    : naming_learn_zone(replay, zone);
}

/* For a thread that works while the leading one waits in `within`. */
place_id naming_helper_zone(struct process_replay *replay, uint32_t zone, uint32_t within);
/* Of a thread that makes the leading one's input. */
place_id naming_input_zone(struct process_replay *replay, uint32_t zone);
place_id naming_sample(struct process_replay *replay, const struct host_thread *thread, struct dictionary *dictionary,
                       const struct sample *sample);
/* Counts a sample that was taken inside a call towards the function that most often made it. */
void naming_caller(struct process_replay *replay, place_id call, struct dictionary *dictionary,
                   const struct sample *sample);
place_id naming_call(struct process_replay *replay, const struct host_thread *thread, const struct span *call);
/* `call` is the place of its launch, or 0. */
place_id naming_work(struct process_replay *replay, const struct gpu_work *work, place_id call);

enum pause { PAUSE_LATENCY, PAUSE_GAP, PAUSE_UNEXPLAINED };

/* The time before GPU work starts. */
static inline name_id pause_name(enum pause pause)
{
    return UINT32_MAX - 1 - pause;
}

place_id naming_pause(struct process_replay *replay, enum pause pause);
/* The same for equal names in all processes. */
uint64_t naming_hash(const char *name);
