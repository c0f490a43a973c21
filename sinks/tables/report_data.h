/* A finished report: what findings, comparisons and views read. docs/report-fields.md says what each column means. The
 * names are those of the JSON, so a released one never changes. */
#pragma once

#include "sinks/tables/rows.h"

#define REPORT_FORMAT "zprof-report"
#define REPORT_VERSION 1
/* Names the row that takes whatever comes past a table's limit. */
#define FOLDED_TEXT "(other)"

// clang-format off

/* --- Parts that several tables have --- */

#define DURATIONS_COLUMNS(C) \
    C(WHOLE, total_ns, GATED | ADDS_UP) C(WHOLE, mean_ns) C(WHOLE, min_ns) C(WHOLE, max_ns) C(WHOLE, std_ns) \
    C(WHOLE, p50_ns) C(WHOLE, p95_ns) C(WHOLE, p99_ns)
ROW(report_durations, DURATIONS_COLUMNS)

#define CUDA_COUNTS_COLUMNS(C) \
    C(WHOLE, launches, GATED | ADDS_UP) C(WHOLE, syncs, GATED | ADDS_UP) C(WHOLE, copies, GATED | ADDS_UP) \
    C(WHOLE, copy_bytes, GATED | ADDS_UP) C(WHOLE, allocations, GATED | ADDS_UP)
#define CUDA_TOTALS_COLUMNS(C) \
    C(WHOLE, gpu_ns, GATED | ADDS_UP) C(WHOLE, sync_ns, ADDS_UP) C(WHOLE, allocation_ns, ADDS_UP) CUDA_COUNTS_COLUMNS(C)
ROW(report_cuda, CUDA_TOTALS_COLUMNS)

#define SPREAD_COLUMNS(C) \
    C(WHOLE, n, REQUIRED) C(WHOLE, min) C(WHOLE, p10, REQUIRED) C(WHOLE, p25) C(WHOLE, p50, REQUIRED) \
    C(WHOLE, p75, REQUIRED) C(WHOLE, p95, REQUIRED) C(WHOLE, max) C(WHOLE, mean, REQUIRED)
ROW(report_spread, SPREAD_COLUMNS)

#define CUDA_PER_FRAME_COLUMNS(C) \
    C(OBJECT, gpu_ns, report_spread, GATED) C(OBJECT, sync_ns, report_spread) C(OBJECT, allocation_ns, report_spread) \
    CUDA_COUNTS_COLUMNS(C)
ROW(report_cuda_per_frame, CUDA_PER_FRAME_COLUMNS)

#define CALLS_PER_FRAME_COLUMNS(C) C(WHOLE, frames, REQUIRED) C(WHOLE, calls, GATED) C(OBJECT, total_ns, report_spread, GATED)
ROW(report_calls_per_frame, CALLS_PER_FRAME_COLUMNS)

/* Named by counter_definitions. */
#define COUNTER_MEANS_COLUMNS(C) \
    C(REAL, utilization, OPTIONAL) C(REAL, memory_utilization, OPTIONAL) C(REAL, memory_used, OPTIONAL) \
    C(REAL, power, OPTIONAL) C(REAL, temperature, OPTIONAL) C(REAL, sm_clock, OPTIONAL) \
    C(REAL, sm_clock_max, OPTIONAL) C(REAL, memory_clock, OPTIONAL) C(REAL, throttled, OPTIONAL) \
    C(REAL, throttled_by_power, OPTIONAL) C(REAL, throttled_by_heat, OPTIONAL) C(REAL, throttled_by_board, OPTIONAL) \
    C(REAL, gpu_active, OPTIONAL) C(REAL, sm_active, OPTIONAL) C(REAL, sm_issue, OPTIONAL) \
    C(REAL, occupancy, OPTIONAL) C(REAL, tensor_active, OPTIONAL) C(REAL, dram_read, OPTIONAL) \
    C(REAL, dram_write, OPTIONAL) C(REAL, l2_throughput, OPTIONAL) C(REAL, pcie_read, OPTIONAL) \
    C(REAL, pcie_write, OPTIONAL) C(REAL, nvlink_read, OPTIONAL) C(REAL, nvlink_write, OPTIONAL)
ROW(report_counters, COUNTER_MEANS_COLUMNS)

/* The losses are named by loss_keys. */
#define A_LOSS (REQUIRED | ADDS_UP)
#define EVENT_COUNTS_COLUMNS(C) \
    C(WHOLE, emitted, ADDS_UP) C(WHOLE, retired, ADDS_UP) C(WHOLE, dropped, A_LOSS) C(WHOLE, unmatched_ends, A_LOSS) \
    C(WHOLE, zones_too_deep, A_LOSS) C(WHOLE, names_cut, A_LOSS) C(WHOLE, names_unstored, A_LOSS) \
    C(WHOLE, gpu_records_dropped, A_LOSS) C(WHOLE, gpu_bad_timestamps, A_LOSS) C(WHOLE, gpu_records_missing, A_LOSS)
ROW(report_events, EVENT_COUNTS_COLUMNS)

#define FUNCTION_NAME_COLUMNS(C) C(TEXT, name) C(TEXT, module) C(TEXT, language)
ROW(report_function_name, FUNCTION_NAME_COLUMNS)

#define THREAD_TIMES_COLUMNS(C) C(WHOLE, cpu_ns, ADDS_UP) C(WHOLE, wait_ns, ADDS_UP) C(WHOLE, runnable_ns, ADDS_UP)
ROW(report_thread_times, THREAD_TIMES_COLUMNS)

/* --- The run and its frames --- */

#define MACHINE_COLUMNS(C) C(TEXT, cpu, GATED) C(TEXTS, gpus, REQUIRED)
ROW(report_hardware, MACHINE_COLUMNS)

#define HARDWARE_SAMPLING_COLUMNS(C) \
    C(WHOLE, samples, ADDS_UP) C(WHOLE, bad_samples, ADDS_UP) C(WHOLE, overflows, ADDS_UP) \
    C(WHOLE, unsampled_ns, ADDS_UP) C(WHOLE, decoding_ns, ADDS_UP)
ROW(report_hardware_sampling, HARDWARE_SAMPLING_COLUMNS)

#define USAGE_COLUMNS(C) C(WHOLE, cpu_ns) C(WHOLE, peak_bytes)
ROW(report_usage, USAGE_COLUMNS)

#define RUN_COLUMNS(C) \
    C(TEXT, description) C(FREE, metadata) C(TEXT, command) C(TEXT, arguments) C(TEXT, host) C(WHOLE, rank) \
    C(OBJECT, hardware, report_hardware, REQUIRED) C(EXACT, begin_ns, GATED) C(WHOLE, duration_ns) \
    C(WHOLE, frames_total) C(WHOLE, warmup_frames) C(FLAT, events, report_events) C(TEXT, gpu, REQUIRED) \
    C(TEXT, gpu_gap) C(WHOLE, overhead_ns) C(OBJECT, hardware_counters, report_hardware_sampling) \
    C(OBJECT, usage, report_usage) C(TEXTS, notes)
ROW(report_run, RUN_COLUMNS)

#define SLOW_FRAME_COLUMNS(C) C(WHOLE, number) C(WHOLE, pid) C(WHOLE, process) C(WHOLE, begin_ns) C(WHOLE, duration_ns)
ROW(report_slow_frame, SLOW_FRAME_COLUMNS)

#define EACH_FRAME_COLUMNS(C) \
    C(WHOLE, frames, REQUIRED) C(OBJECT, total_ns, report_spread, GATED) C(FLAT, cuda, report_cuda_per_frame)
ROW(report_each_frame, EACH_FRAME_COLUMNS)

#define FRAMES_FOUND "found" /* as their `source` */
#define FRAMES_COLUMNS(C) \
    C(TEXT, source, REQUIRED) C(TEXT, name, GATED) C(WHOLE, count, REQUIRED) C(FLAT, time, report_durations) \
    C(REAL, per_second) C(LIST, slowest, report_slow_frame) C(FLAT, cuda, report_cuda) \
    C(OBJECT, per_frame, report_each_frame, GATED) C(REAL, energy_j) C(WHOLE, mean_flops) C(REAL, peak_share) \
    C(WHOLE, gpu_paced_ns) C(REAL, at_peak_ns, UNLISTED)
ROW(report_frames, FRAMES_COLUMNS)

/* --- Zones, kernels, CUDA calls and sites --- */

#define ZONE_PER_FRAME_COLUMNS(C) \
    C(FLAT, own, report_calls_per_frame) C(OBJECT, self_ns, report_spread, GATED) C(FLAT, cuda, report_cuda_per_frame)
ROW(report_zone_per_frame, ZONE_PER_FRAME_COLUMNS)

#define HOT_FUNCTION_COLUMNS(C) C(FLAT, function, report_function_name) C(WHOLE, self_ns, ADDS_UP)
ROW(report_hot_function, HOT_FUNCTION_COLUMNS)

#define ZONE_COLUMNS(C) \
    C(TEXTS, path, NOT_EMPTY) C(FLAG, range) C(WHOLE, calls, GATED | ADDS_UP) C(FLAT, time, report_durations) \
    C(WHOLE, self_ns, GATED | ADDS_UP) C(REAL, share) C(WHOLE, partial_calls, ADDS_UP) C(WHOLE, partial_ns, ADDS_UP) \
    C(FLAT, cuda, report_cuda) C(WHOLE, gpu_idle_ns, ADDS_UP) C(OBJECT, per_frame, report_zone_per_frame, GATED) \
    C(FLAT, sampled, report_thread_times) C(WHOLE, spin_ns, ADDS_UP) C(LIST, hot, report_hot_function, NULLABLE) \
    C(OBJECT, counters, report_counters)
ROW(report_zone, ZONE_COLUMNS)

#define NAMED_CALLS_COLUMNS(C) \
    C(TEXT, name, REQUIRED) C(WHOLE, calls, GATED | ADDS_UP) C(WHOLE, failures, ADDS_UP) \
    C(FLAT, time, report_durations) C(OBJECT, per_frame, report_calls_per_frame, GATED)
ROW(report_calls, NAMED_CALLS_COLUMNS)

#define KERNEL_COLUMNS(C) C(FLAT, own, report_calls) C(TEXT, class) C(TEXT, flaw) C(WHOLE, flaw_ns) C(TEXT, bound_by) \
    C(OBJECT, counters, report_counters)
ROW(report_kernel, KERNEL_COLUMNS)

#define KERNEL_CLASS_COLUMNS(C) C(TEXT, class) C(WHOLE, calls, ADDS_UP) C(WHOLE, total_ns, ADDS_UP)
ROW(report_kernel_class, KERNEL_CLASS_COLUMNS)

#define OPERATOR_COLUMNS(C) \
    C(TEXT, name) C(TEXT, inputs) C(FREE, shapes, IS_ARRAY) C(TEXT, dtype) C(WHOLE, calls, ADDS_UP) C(WHOLE, gpu_ns, ADDS_UP) \
    C(WHOLE, flops, ADDS_UP) C(WHOLE, bytes, ADDS_UP) C(REAL, peak_share) C(TEXT, roof) \
    C(WHOLE, flawed_ns, UNLISTED | ADDS_UP)
ROW(report_operator, OPERATOR_COLUMNS)

#define API_CALL_COLUMNS(C) C(FLAT, own, report_calls) C(WHOLE, partial_calls, ADDS_UP) C(WHOLE, partial_ns, ADDS_UP)
ROW(report_api_call, API_CALL_COLUMNS)

#define SOURCE_PLACE_COLUMNS(C) C(TEXT, function) C(TEXT, file) C(WHOLE, line)
ROW(report_source_place, SOURCE_PLACE_COLUMNS)

#define NATIVE_FRAME_COLUMNS(C) \
    C(TEXT, module) C(TEXT, build_id) C(WHOLE, offset) C(FLAG, inlined) C(FLAT, place, report_source_place)
ROW(report_native_frame, NATIVE_FRAME_COLUMNS)

#define SITE_COLUMNS(C) \
    C(TEXT, text) C(FLAT, place, report_source_place) C(LIST, frames, report_native_frame) \
    C(LIST, python_frames, report_source_place)
ROW(report_site, SITE_COLUMNS)

#define SITE_CALLS_COLUMNS(C) \
    C(TEXTS, zone) C(OBJECT, site, report_site) C(WHOLE, calls, ADDS_UP) C(WHOLE, total_ns, ADDS_UP) \
    C(WHOLE, gpu_ns, ADDS_UP)
ROW(report_site_calls, SITE_CALLS_COLUMNS)

#define CALL_SITE_COLUMNS(C) C(TEXT, name) C(FLAT, at, report_site_calls)
ROW(report_call_site, CALL_SITE_COLUMNS)

#define SIZE_CLASS_COLUMNS(C) C(WHOLE, up_to_bytes) C(WHOLE, calls)
ROW(report_size_class, SIZE_CLASS_COLUMNS)

#define COPY_SITE_COLUMNS(C) \
    C(TEXT, direction) C(FLAT, at, report_site_calls) C(WHOLE, bytes, ADDS_UP) C(WHOLE, largest_bytes) \
    C(WHOLE, bytes_per_second) C(WHOLE, pageable_calls, ADDS_UP) C(WHOLE, pageable_bytes, ADDS_UP) \
    C(WHOLE, pageable_ns, ADDS_UP) C(WHOLE, tiny_calls, ADDS_UP) C(WHOLE, tiny_bytes, ADDS_UP) \
    C(WHOLE, tiny_call_ns, UNLISTED) C(WHOLE, tiny_gpu_ns, UNLISTED) C(LIST, sizes, report_size_class)
ROW(report_copy_site, COPY_SITE_COLUMNS)

/* --- Devices --- */

#define DEVICE_ZONE_COLUMNS(C) C(TEXTS, path) C(WHOLE, gpu_ns, ADDS_UP) C(WHOLE, operations, ADDS_UP)
ROW(report_device_zone, DEVICE_ZONE_COLUMNS)

#define MEMORY_USE_COLUMNS(C) \
    C(TEXT, kind) C(WHOLE, allocations, ADDS_UP) C(WHOLE, allocated_bytes, ADDS_UP) C(WHOLE, peak_bytes) \
    C(WHOLE, in_use_bytes, ADDS_UP) C(TEXTS, path, OPTIONAL)
ROW(report_memory_use, MEMORY_USE_COLUMNS)

/* In the order of enum idle_cause. */
#define IDLE_CAUSE_TIMES_COLUMNS(C) C(WHOLE, host) C(WHOLE, launch) C(WHOLE, stream) C(WHOLE, gaps) C(WHOLE, other)
ROW(report_idle_causes, IDLE_CAUSE_TIMES_COLUMNS)

#define IDLE_PLACE_COLUMNS(C) C(TEXTS, zone) C(TEXT, name) C(WHOLE, total_ns, ADDS_UP)
ROW(report_idle_place, IDLE_PLACE_COLUMNS)

#define DEVICE_COLUMNS(C) \
    C(WHOLE, id) C(WHOLE, pid) C(WHOLE, rank) C(TEXT, name) C(FREE, properties) C(WHOLE, busy_ns, ADDS_UP) \
    C(WHOLE, idle_ns, ADDS_UP) C(WHOLE, kernels, ADDS_UP) C(WHOLE, kernel_ns, ADDS_UP) C(WHOLE, copies, ADDS_UP) \
    C(WHOLE, copy_ns, ADDS_UP) C(WHOLE, memsets, ADDS_UP) C(WHOLE, memset_ns, ADDS_UP) \
    C(WHOLE, unattributed_ns, ADDS_UP) C(LIST, zones, report_device_zone) C(LIST, memory, report_memory_use) \
    C(LIST, memory_by_zone, report_memory_use) C(OBJECT, counters, report_counters) C(REAL, energy_j) \
    C(REAL, energy_per_frame_j) C(WHOLE, compute_ns) C(WHOLE, communication_ns) C(WHOLE, overlap_ns) \
    C(WHOLE, transfer_ns) C(OBJECT, idle_causes, report_idle_causes) C(LIST, idle_places, report_idle_place, NULLABLE)
ROW(report_device, DEVICE_COLUMNS)

/* --- Processes and threads --- */

#define OWN_ZONE_COLUMNS(C) \
    C(TEXTS, path) C(WHOLE, calls, ADDS_UP) C(WHOLE, total_ns, ADDS_UP) C(WHOLE, self_ns, ADDS_UP) \
    C(WHOLE, gpu_ns, ADDS_UP)
ROW(report_own_zone, OWN_ZONE_COLUMNS)

#define THREAD_COLUMNS(C) \
    C(WHOLE, pid) C(WHOLE, tid) C(TEXT, name) C(WHOLE, events, ADDS_UP) C(WHOLE, dropped, ADDS_UP) \
    C(WHOLE, unmatched_ends, ADDS_UP) C(REAL, ring_high_water) C(WHOLE, waits, ADDS_UP) C(WHOLE, wait_ns, ADDS_UP) \
    C(LIST, zones, report_own_zone, OPTIONAL)
ROW(report_thread, THREAD_COLUMNS)

#define IDENTITY_COLUMNS(C) \
    C(WHOLE, pid) C(WHOLE, rank) C(TEXT, program) C(TEXT, command) C(TEXT, arguments) C(TEXT, host) C(TEXT, ending) \
    C(TEXT, gpu) C(FREE, metadata) C(FLAT, events, report_events) C(TEXT, damage) C(TEXT, cpu) C(WHOLE, duration_ns) \
    C(WHOLE, signal) C(WHOLE, exit_status) C(EXACT, end_ns, UNLISTED) C(FLAG, is_program, UNLISTED) \
    C(FLAG, observer_died, UNLISTED)
ROW(report_identity, IDENTITY_COLUMNS)

#define FRAME_TIMES_COLUMNS(C) C(WHOLE, first) C(WHOLE, frames_per_point) C(WHOLES, mean_ns) C(WHOLES, max_ns)
ROW(report_frame_times, FRAME_TIMES_COLUMNS)

#define PROCESS_COLUMNS(C) \
    C(FLAT, own, report_identity) C(WHOLE, zone_ns) C(WHOLE, frames_total) C(WHOLE, warmup_frames) C(WHOLE, frames) \
    C(WHOLE, frame_mean_ns) C(WHOLE, frame_p50_ns) C(WHOLE, frame_p95_ns) C(FLAT, cuda, report_cuda) \
    C(WHOLE, gpu_busy_ns, ADDS_UP) C(WHOLE, gpu_idle_ns, ADDS_UP) C(WHOLE, overhead_ns, ADDS_UP) \
    C(OBJECT, frame_times, report_frame_times) C(TEXT, gpu_gap) C(LIST, zones, report_own_zone, OPTIONAL)
ROW(report_process, PROCESS_COLUMNS)

#define OPEN_SPAN_COLUMNS(C) C(TEXT, name) C(TEXT, kind) C(WHOLE, age_ns)
ROW(report_open_span, OPEN_SPAN_COLUMNS)

#define OPEN_SPANS_COLUMNS(C) C(WHOLE, pid) C(WHOLE, tid) C(TEXT, thread) C(LIST, open, report_open_span)
ROW(report_open_spans, OPEN_SPANS_COLUMNS)

/* --- Samples --- */

/* Named by state_name(). */
#define WAIT_KINDS_COLUMNS(C) \
    C(WHOLE, spin, OPTIONAL) C(WHOLE, gpu, OPTIONAL) C(WHOLE, runnable, OPTIONAL) C(WHOLE, lock, OPTIONAL) \
    C(WHOLE, gil, OPTIONAL) C(WHOLE, io, OPTIONAL) C(WHOLE, sleep, OPTIONAL) C(WHOLE, child, OPTIONAL) \
    C(WHOLE, other, OPTIONAL)
ROW(report_wait_kinds, WAIT_KINDS_COLUMNS)

#define LOOP_HOLD_COLUMNS(C) \
    C(TEXT, name) C(TEXT, file) C(WHOLE, line) C(WHOLE, pid) C(WHOLE, holds) C(WHOLE, total_ns) C(WHOLE, longest_ns)
ROW(report_loop_hold, LOOP_HOLD_COLUMNS)

#define SPINNING_COLUMNS(C) C(TEXT, module) C(TEXT, name) C(WHOLE, total_ns, ADDS_UP)
ROW(report_spinning, SPINNING_COLUMNS)

#define SAMPLED_THREAD_COLUMNS(C) \
    C(WHOLE, pid) C(WHOLE, tid) C(TEXT, name) C(WHOLE, idle_ns, ADDS_UP) C(FLAT, times, report_thread_times) \
    C(WHOLE, process) C(FLAG, is_only_observed, UNLISTED)
ROW(report_sampled_thread, SAMPLED_THREAD_COLUMNS)

#define STACK_CALL_COLUMNS(C) C(FLAT, function, report_function_name) C(TEXT, file) C(WHOLE, line) C(FLAG, is_system)
ROW(report_stack_call, STACK_CALL_COLUMNS)

#define LAST_SEEN_COLUMNS(C) \
    C(WHOLE, pid) C(WHOLE, tid) C(TEXT, thread) C(TEXT, state) C(FLAG, is_idle) C(WHOLE, for_ns) \
    C(WHOLE, rank) C(LIST, stack, report_stack_call)
ROW(report_last_seen, LAST_SEEN_COLUMNS)

#define SAMPLING_COLUMNS(C) \
    C(TEXT, method) C(WHOLE, rate_hz) C(WHOLE, samples) C(WHOLE, cut) C(WHOLE, torn) C(WHOLE, lost) \
    C(FLAT, times, report_thread_times) C(WHOLE, kernel_ns) C(WHOLE, page_fault_ns) C(WHOLE, spin_ns) C(WHOLE, idle_ns) \
    C(OBJECT, wait_kinds, report_wait_kinds) C(LIST, spinning, report_spinning) \
    C(OBJECT, main_thread, report_thread_times) C(LIST, threads, report_sampled_thread) C(LIST, stood, report_last_seen)
ROW(report_sampling, SAMPLING_COLUMNS)

#define CALLER_COLUMNS(C) C(FLAT, function, report_function_name) C(WHOLE, total_ns, ADDS_UP) C(FLAG, is_system)
ROW(report_caller, CALLER_COLUMNS)

#define HOT_LINE_COLUMNS(C) C(WHOLE, line) C(WHOLE, self_ns, ADDS_UP)
ROW(report_hot_line, HOT_LINE_COLUMNS)

/* The last two are a wait's. */
#define FUNCTION_COLUMNS(C) \
    C(FLAT, function, report_function_name) C(TEXT, file) C(WHOLE, line) C(FLAG, is_system) \
    C(WHOLE, self_ns, ADDS_UP) C(WHOLE, total_ns) C(WHOLE, own_ns) C(LIST, callers, report_caller) \
    C(LIST, lines, report_hot_line) C(TEXT, kind, OPTIONAL) C(OBJECT, kinds, report_wait_kinds, OPTIONAL)
ROW(report_function, FUNCTION_COLUMNS)

#define STACK_NODE_COLUMNS(C) \
    C(FLAT, function, report_function_name) C(WHOLE, total_ns, OPTIONAL) C(WHOLE, bytes, OPTIONAL) C(WHOLE, parent)
ROW(report_stack_node, STACK_NODE_COLUMNS)

#define COMPILE_COLUMNS(C) \
    C(TEXT, compiler) C(TEXT, name) C(TEXT, file) C(WHOLE, line) C(WHOLE, times, ADDS_UP) C(WHOLE, repeats, ADDS_UP) \
    C(WHOLE, total_ns, ADDS_UP) C(WHOLE, repeats_ns, ADDS_UP)
ROW(report_compile, COMPILE_COLUMNS)

#define CORES_COLUMNS(C) \
    C(WHOLE, usable) C(WHOLE, crowded_ns) C(WHOLE, ready_threads) C(WHOLE, processes) C(REAL, spin_share) \
    C(REAL, system_call_share) C(REAL, outside_share) C(REAL, quota) C(WHOLE, throttled_ns)
ROW(report_cores, CORES_COLUMNS)

/* --- Memory --- */

#define MEMORY_LEVELS_COLUMNS(C) \
    C(WHOLE, peak_bytes) C(WHOLE, last_bytes) C(WHOLE, growth_per_second_bytes) C(WHOLE, growth_per_frame_bytes) \
    C(WHOLE, limit_bytes) C(WHOLE, last_frame) C(WHOLE, ns_per_point) C(WHOLES, bytes)
ROW(report_memory_levels, MEMORY_LEVELS_COLUMNS)

#define PROCESS_MEMORY_COLUMNS(C) \
    C(WHOLE, pid) C(WHOLE, rank) C(TEXT, program) C(FLAT, levels, report_memory_levels) C(WHOLE, own_bytes) \
    C(WHOLE, shared_bytes) C(WHOLE, inherited_bytes) C(WHOLE, copied_bytes) C(TEXT, ran_out)
ROW(report_process_memory, PROCESS_MEMORY_COLUMNS)

#define HOLDER_COLUMNS(C) \
    C(TEXT, name) C(TEXT, file) C(WHOLE, line) C(WHOLE, bytes, ADDS_UP) C(WHOLE, grown_bytes, ADDS_UP) \
    C(WHOLE, copied_bytes, ADDS_UP) C(WHOLE, temporary_bytes, ADDS_UP)
ROW(report_holder, HOLDER_COLUMNS)

#define GPU_HOLDER_COLUMNS(C) C(TEXTS, zone) C(TEXT, site) C(WHOLE, bytes, ADDS_UP)
ROW(report_gpu_holder, GPU_HOLDER_COLUMNS)

#define GPU_FAILURE_COLUMNS(C) \
    C(WHOLE, wanted_bytes) C(WHOLE, allocated_bytes) C(WHOLE, reserved_bytes) C(WHOLE, frame) C(TEXTS, zone) \
    C(TEXT, site) C(FLAG, was_fatal) C(LIST, held, report_gpu_holder)
ROW(report_gpu_failure, GPU_FAILURE_COLUMNS)

#define GPU_MEMORY_COLUMNS(C) \
    C(WHOLE, device) C(WHOLE, pid) C(WHOLE, rank) C(TEXT, source) C(WHOLE, peak_allocated_bytes) \
    C(WHOLE, peak_reserved_bytes) C(WHOLE, unexplained_bytes) C(LIST, at_peak, report_gpu_holder) \
    C(OBJECT, failure, report_gpu_failure)
ROW(report_gpu_memory, GPU_MEMORY_COLUMNS)

/* Values of a process's `ran_out`. */
#define RAN_OUT_KILLED "killed"
#define RAN_OUT_PROBABLY "probably"
#define RAN_OUT_ADDRESSES "addresses"
#define MEMORY_COLUMNS(C) \
    C(TEXT, method) C(OBJECT, job, report_memory_levels) C(WHOLE, file_bytes) C(FLAG, is_cgroups_limit) \
    C(LIST, host, report_process_memory) C(LIST, growth, report_holder) C(WHOLE, unexplained_bytes) \
    C(WHOLE, unexplained_growth_bytes) C(LIST, stacks, report_stack_node) C(LIST, gpu, report_gpu_memory) \
    C(FLAG, was_cut_short, UNLISTED)
ROW(report_memory, MEMORY_COLUMNS)

/* --- A job that is stuck --- */

/* Threads that stand at one place. The first of them is named. */
#define STANDING_COLUMNS(C) \
    C(WHOLE, threads) C(WHOLE, main_threads) C(WHOLES, ranks) C(WHOLE, pid) C(WHOLE, tid) C(TEXT, program) C(TEXT, name) C(TEXT, file) \
    C(WHOLE, line) C(TEXT, state) C(TEXT, call) C(WHOLE, holder) C(FLAG, is_awaited) C(WHOLE, for_ns) \
    C(TEXT, caller) C(TEXT, callee) C(TEXT, thread) C(FLAG, is_at_lock)
ROW(report_standing, STANDING_COLUMNS)

/* Values of `state`, beside those of state_name(), and of a stall's `kind`. */
#define STANDING_ENDED "ended"
#define STANDING_IN_COLLECTIVE "collective"
#define STANDING_IN_JOIN "join"
#define STANDING_ABANDONED "abandoned"
#define STANDING_AT_FULL_PIPE "full_pipe"
#define STANDING_AT_FULL_SOCKET "full_socket"
#define STANDING_AT_PIPE "pipe"
#define STALL_DEADLOCK "deadlock"
#define STALL_HANG "hang"
#define STALL_LATE "late"
#define STALL_QUIET "quiet"
#define STALL_COLUMNS(C) \
    C(TEXT, kind) C(WHOLE, for_ns) C(WHOLE, last_frame) C(WHOLE, frame_ns) C(FLAG, goes_on) C(FLAG, is_sure, UNLISTED) \
    C(LIST, standing, report_standing)
ROW(report_stall, STALL_COLUMNS)

/* --- Ranks --- */

#define COLLECTIVE_COLUMNS(C) \
    C(TEXT, name) C(WHOLE, calls, ADDS_UP) C(WHOLE, bytes, ADDS_UP) C(WHOLE, largest_bytes) \
    C(WHOLE, total_ns, ADDS_UP) C(WHOLE, gpu_ns, ADDS_UP) C(WHOLE, bytes_per_second) C(WHOLE, bus_bytes_per_second)
ROW(report_collective, COLLECTIVE_COLUMNS)

#define MPI_TIME_COLUMNS(C) \
    C(WHOLE, rank) C(WHOLE, pid) C(WHOLE, calls, ADDS_UP) C(WHOLE, bytes, ADDS_UP) C(WHOLE, total_ns, ADDS_UP) \
    C(REAL, share) C(WHOLE, point_to_point_ns, ADDS_UP) C(WHOLE, wait_ns, ADDS_UP) C(WHOLE, collective_ns, ADDS_UP)
ROW(report_mpi_time, MPI_TIME_COLUMNS)

#define RANK_WAITS_COLUMNS(C) \
    C(WHOLE, rank) C(WHOLE, pid) C(WHOLE, collectives, ADDS_UP) C(WHOLE, last, ADDS_UP) C(WHOLE, waited_ns) \
    C(WHOLE, caused_ns)
ROW(report_rank_waits, RANK_WAITS_COLUMNS)

#define STRAGGLER_COLUMNS(C) \
    C(WHOLE, rank) C(WHOLE, pid) C(REAL, excess) C(TEXT, by) C(TEXTS, zone, NULLABLE) C(TEXT, kernel) C(TEXT, message)
ROW(report_straggler, STRAGGLER_COLUMNS)

/* --- The answer --- */

#define EVIDENCE_COLUMNS(C) C(TEXTS, zone) C(TEXT, name) C(TEXT, site) C(WHOLE, calls, ADDS_UP) C(WHOLE, time_ns, ADDS_UP)
ROW(report_evidence, EVIDENCE_COLUMNS)

#define FINDING_COLUMNS(C) \
    C(TEXT, kind) C(TEXT, message) C(TEXT, advice) C(WHOLE, time_ns) C(LIST, evidence, report_evidence) \
    C(TEXT, phase) C(TEXT, place) C(WHOLE, saving_ns) C(REAL, saving_share) C(WHOLE, frame_saving_ns) C(TEXT, part_of) \
    C(FLAG, leads) C(FLAG, is_estimate) C(TEXT, title)
ROW(report_finding, FINDING_COLUMNS)

#define WAIT_LINK_COLUMNS(C) \
    C(TEXT, name) C(TEXT, file) C(WHOLE, line) C(WHOLE, pid) C(WHOLE, tid) C(WHOLE, rank) C(TEXT, waits_for) \
    C(FLAG, is_lock) C(FLAG, is_guess) C(FLAG, is_own_code, UNLISTED) C(TEXT, other, UNLISTED)
ROW(report_wait_link, WAIT_LINK_COLUMNS)

#define CAUSE_COLUMNS(C) \
    C(TEXT, name) C(TEXT, kind) C(TEXT, file) C(WHOLE, line) C(WHOLE, pid) C(WHOLE, rank) C(TEXT, how) C(TEXT, callee) \
    C(TEXT, caller) C(TEXT, message) C(TEXT, phase) C(WHOLE, path_ns) C(WHOLE, saving_ns) C(REAL, saving_share) \
    C(WHOLE, frame_saving_ns) C(FLAG, is_tuned) C(TEXT, part_of) C(WHOLE, fixes, UNLISTED) \
    C(LIST, through, report_wait_link)
ROW(report_cause, CAUSE_COLUMNS)

#define COMMAND_COLUMNS(C) C(TEXT, name) C(WHOLE, runs, ADDS_UP) C(WHOLE, cpu_ns, ADDS_UP) C(WHOLE, wall_ns, ADDS_UP)
ROW(report_command, COMMAND_COLUMNS)

#define SUMMARY_COLUMNS(C) \
    C(TEXT, bound_by) C(TEXT, message) C(TEXT, verdict) C(WHOLE, steady_ns) C(WHOLE, startup_ns) \
    C(WHOLE, startup_frames) C(WHOLE, queued_ns) C(WHOLE, steady_queued_ns) C(WHOLE, idle_ns) \
    C(TEXT, idle_in) C(TEXTS, alarm)
ROW(report_summary, SUMMARY_COLUMNS)

/* In the order of enum step_kind. */
#define TIME_BY_KIND_COLUMNS(C) \
    C(WHOLE, cpu, OPTIONAL) C(WHOLE, waiting, OPTIONAL) C(WHOLE, input, OPTIONAL) C(WHOLE, launch, OPTIONAL) \
    C(WHOLE, call, OPTIONAL) C(WHOLE, sync, OPTIONAL) C(WHOLE, kernel, OPTIONAL) C(WHOLE, communication, OPTIONAL) \
    C(WHOLE, copy, OPTIONAL) C(WHOLE, gap, OPTIONAL)
ROW(report_time_by_kind, TIME_BY_KIND_COLUMNS)

#define PATH_STEP_COLUMNS(C) \
    C(TEXT, kind) C(TEXT, name) C(TEXTS, zone) C(WHOLE, total_ns, ADDS_UP) C(WHOLE, rank, OPTIONAL) \
    C(TEXT, function, OPTIONAL)
ROW(report_path_step, PATH_STEP_COLUMNS)

#define FRAME_PATH_COLUMNS(C) \
    C(WHOLE, frame) C(WHOLE, pid) C(WHOLE, rank) C(WHOLE, total_ns) C(OBJECT, by_kind, report_time_by_kind) \
    C(LIST, steps, report_path_step)
ROW(report_path, FRAME_PATH_COLUMNS)

#define CRITICAL_PATH_COLUMNS(C) C(FLAT, typical, report_path) C(OBJECT, slowest, report_path)
ROW(report_critical_path, CRITICAL_PATH_COLUMNS)

#define WHAT_IF_CHANGE_COLUMNS(C) C(TEXT, name) C(REAL, factor) C(FLAG, matched)
ROW(report_change, WHAT_IF_CHANGE_COLUMNS)

#define WHAT_IF_COLUMNS(C) C(LIST, changes, report_change) C(WHOLE, frames) C(WHOLE, frame_ns) C(WHOLE, predicted_frame_ns)
ROW(report_what_if, WHAT_IF_COLUMNS)

#define REPORT_COLUMNS(C) \
    C(ARENA, arena, UNLISTED) C(TEXT, fault, UNLISTED) \
    C(TEXT, format) C(WHOLE, version) C(OBJECT, run, report_run, REQUIRED) \
    C(OBJECT, frames, report_frames, REQUIRED) C(LIST, zones, report_zone, REQUIRED) \
    C(LIST, kernels, report_kernel, REQUIRED) C(LIST, api, report_api_call, REQUIRED) \
    C(LIST, kernel_classes, report_kernel_class) C(LIST, operators, report_operator) \
    C(LIST, memcpy_sites, report_copy_site) C(LIST, call_sites, report_call_site) C(LIST, devices, report_device) \
    C(LIST, threads, report_thread) C(LIST, processes, report_process) C(LIST, stood, report_open_spans) \
    C(LIST, loop_holds, report_loop_hold) \
    C(LIST, observed, report_identity) C(OBJECT, sampling, report_sampling) \
    C(LIST, functions, report_function, NULLABLE) C(LIST, waits, report_function, NULLABLE) \
    C(LIST, stacks, report_stack_node, NULLABLE) C(LIST, collectives, report_collective) \
    C(LIST, compiles, report_compile) C(OBJECT, cores, report_cores) \
    C(LIST, mpi, report_mpi_time) C(TEXTS, suggestions) C(OBJECT, straggler, report_straggler) \
    C(FLAG, ranks_are_even) C(LIST, findings, report_finding) C(OBJECT, summary, report_summary) \
    C(OBJECT, critical_path, report_critical_path) C(OBJECT, what_if, report_what_if) \
    C(LIST, causes, report_cause) C(LIST, commands, report_command) \
    C(OBJECT, memory, report_memory) C(OBJECT, stall, report_stall) \
    C(LIST, rank_waits, report_rank_waits) C(LIST, runs, report_data, OPTIONAL)
ROW(report_data, REPORT_COLUMNS)

// clang-format on

struct json_t;

/* In an arena of its own. */
struct report_data *report_data_new(void);
/* From a saved report, which may be malformed. Its `fault` is then as from row_read_json(). */
struct report_data *report_data_read(const struct json_t *document);
struct json_t *report_data_to_json(const struct report_data *report);
/* Accepts NULL. */
void report_data_free(struct report_data *report);

/* For a row's `process`, which counts through `processes` and then `observed`. NULL if there is none. */
const struct report_identity *report_data_process(const struct report_data *report, double index);
/* Every Python program has the collector's zones, which say nothing of what it does. */
bool report_data_has_zones_of_work(const struct report_data *report);
/* Whether the run had hardware counters, which lock the GPU's clocks. */
bool report_data_has_locked_clocks(const struct report_data *report);
/* Whether any of the means is of a hardware counter. */
bool report_counters_have_hardware(const struct report_counters *means);
