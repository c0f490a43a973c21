/* The diff of two sides. docs/report-fields.md says what each column means. The names are the JSON's. */
#pragma once

#include "sinks/tables/rows.h"

#define DIFF_FORMAT "zprof-diff"
#define DIFF_VERSION 1

// clang-format off

#define DIFF_FRAME_COLUMNS(C) \
    C(WHOLE, before_ns) C(WHOLE, after_ns) C(TEXT, statistic) C(TEXT, clock) C(TEXT, name) C(TRUTH, beyond_noise)
ROW(diff_frame, DIFF_FRAME_COLUMNS)

#define DIFF_SIDE_COLUMNS(C) \
    C(WHOLE, runs) C(WHOLE, frames) C(WHOLE, gpu_ns) C(TEXT, bound_by) C(WHOLE, launches) C(WHOLE, syncs) \
    C(WHOLE, copies) C(WHOLE, copy_bytes) C(WHOLE, allocations) C(WHOLE, peak_bytes) C(WHOLE, growth_per_frame_bytes)
ROW(diff_side, DIFF_SIDE_COLUMNS)

#define DIFF_CHANGE_COLUMNS(C) \
    C(TEXT, kind) C(TEXT, name) C(TEXTS, path) C(WHOLE, before_ns) C(WHOLE, after_ns) C(FLAG, rest) C(FLAG, waits) \
    C(TEXT, function) C(REAL, before_calls) C(REAL, after_calls)
ROW(diff_change, DIFF_CHANGE_COLUMNS)

#define DIFF_COLUMNS(C) \
    C(ARENA, arena, UNLISTED) C(TEXT, format) C(WHOLE, version) C(OBJECT, frame, diff_frame) \
    C(OBJECT, before, diff_side) C(OBJECT, after, diff_side) C(LIST, changes, diff_change) \
    C(LIST, outside_frames, diff_change) C(LIST, appeared, diff_change) C(LIST, vanished, diff_change) \
    C(WHOLE, unexplained_ns) C(TEXTS, notes) C(TEXT, other_hardware, UNLISTED)
ROW(diff_data, DIFF_COLUMNS)

// clang-format on
