/* The sections on processes, on where threads stood, and on threads that lost events. */
#include "sinks/views/listing.h"

#include "core/format.h"

#define PROCESSES_SHOWN 32
#define STANDING_THREADS_SHOWN 16
#define OPEN_SPANS_SHOWN 8

static void show_straggler(struct view *view, const struct report_straggler *straggler)
{
    struct scaled excess = scaled_share(straggler->excess);
    const char *zone = path_words(view->arena, &straggler->zone);
    page_gap(&view->page);
    if (*straggler->message)
        page_line(&view->page, 0, "%s", straggler->message);
    else if (strcmp(straggler->by, "zone") == 0)
        page_line(&view->page, 0, "The straggler is rank %.0f: it spends %s longer in \"%s\" than any other.",
                  amount(straggler->rank), excess.text, zone);
    else
        page_line(&view->page, 0, "The straggler is rank %.0f: its %s take %s longer than the others'%s.",
                  amount(straggler->rank), strcmp(straggler->by, "frame") == 0 ? "frames" : "zones", excess.text,
                  straggler->zone.count ? arena_format(view->arena, ", most of all in \"%s\"", zone) : "");
}

static int compare_ranks(const void *left, const void *right)
{
    const struct report_process *a = *(void *const *)left, *b = *(void *const *)right;
    return COMPARE(amount(a->own.rank), amount(b->own.rank)) ?: COMPARE(amount(a->own.pid), amount(b->own.pid));
}

static void show_processes(struct view *view)
{
    typedef struct report_process listed;
    const struct report_data *report = view->report;
    report_process_list processes = rows_where(view, process, &report->processes, true);
    array_sort(&processes, compare_ranks);
    size_t ranks = 0, shown = 0;
    list_each (process, &processes)
        ranks += !isnan(process->own.rank);
    struct listing listing = {ranks ? "<Rank|<Host|Pid" : "<Process|<Host|Pid",
                              FIGURES({"In zones", AT(zone_ns), AS_TIME},
                                      {"Frames", AT(frames), AS_COUNT | SUMMED | IF_ANY},
                                      {"Mean", AT(frame_mean_ns), AS_TIME}, {"p95", AT(frame_p95_ns), AS_TIME},
                                      {"GPU time", AT(cuda.gpu_ns), AS_TIME | SUMMED},
                                      {"In syncs", AT(cuda.sync_ns), AS_TIME | SUMMED | IF_ANY})};
    any_list rest = {0};
    listing_start(view, &listing);
    list_each (process, &processes) {
        const struct report_identity *own = &process->own;
        if (shown++ >= MAX(view->top, PROCESSES_SHOWN) && own->rank != report->straggler.rank) {
            list_add_row(view->arena, &rest, process);
            continue;
        }
        grid_add(&view->grid, isnan(own->rank) ? own->program : arena_format(view->arena, "%.0f", own->rank));
        grid_add(&view->grid, own->host);
        grid_format(&view->grid, "%.0f", amount(own->pid));
        listing_add_figures(view, &listing, process);
    }
    listing_add_rest(view, &listing, &rest, 0);
    grid_finish(&view->grid);
    if (report->straggler.exists) {
        show_straggler(view, &report->straggler);
    } else if (ranks > 1 && report->ranks_are_even) {
        page_gap(&view->page);
        page_line(&view->page, 0, "No rank stands out.");
    }
}

static void add_open_spans(struct grid *grid, const struct report_open_spans *thread)
{
    bool nests = !isnan(thread->tid);
    size_t shown = MIN(thread->open.count, OPEN_SPANS_SHOWN), skipped = nests ? thread->open.count - shown : 0;
    for (size_t index = 0; index < shown; index++) {
        const struct report_open_span *span = thread->open.items[skipped + index];
        grid_take(grid, index   ? text_copy("")
                        : nests ? text_format("%s (%.0f)", thread->thread, thread->tid)
                                : text_format("ranges of %.0f", amount(thread->pid)));
        grid_format(grid, "%s%s", skipped && !index ? "... > " : "", span->name)->indent = nests ? (int)index : 0;
        grid_add(grid, scaled_time(span->age_ns).text);
    }
}

static void show_open_spans(struct view *view)
{
    struct grid grid = grid_new(&view->page, "<Where it stood|^In|For");
    size_t threads = 0;
    list_each (thread, &view->report->stood) {
        if (threads++ < STANDING_THREADS_SHOWN)
            add_open_spans(&grid, thread);
    }
    if (threads > STANDING_THREADS_SHOWN)
        grid_format(&grid, "(%zu more)", threads - STANDING_THREADS_SHOWN);
    grid_finish(&grid);
}

static void add_thread(struct view *view, const void *row)
{
    const struct report_thread *thread = row;
    grid_format(&view->grid, "%s (%.0f)", thread->name, amount(thread->tid));
}

static void show_troubled_threads(struct view *view)
{
    listing_show(view,
                 rows_where(view, thread, &view->report->threads,
                            thread->dropped > 0 || thread->unmatched_ends > 0 || thread->waits > 0),
                 report_thread, "<Thread", .add_names = add_thread,
                 FIGURES({"Events", AT(events), AS_COUNT | SUMMED},
                         {"Dropped", AT(dropped), AS_COUNT | SUMMED | IF_ANY},
                         {"Unmatched ends", AT(unmatched_ends), AS_COUNT | SUMMED | IF_ANY},
                         {"Ring peak", AT(ring_high_water), AS_SHARE}, {"Waits", AT(waits), AS_COUNT | SUMMED | IF_ANY},
                         {"Waited", AT(wait_ns), AS_TIME | SUMMED | IF_ANY}));
}

static void add_sampled_owner(struct view *view, const void *row)
{
    const struct report_sampled_thread *thread = row;
    const struct report_identity *process = report_data_process(view->report, thread->process);
    if (view->by_thread)
        grid_format(&view->grid, "%s (%.0f)", thread->name, amount(thread->tid));
    else if (process && !isnan(process->rank))
        grid_format(&view->grid, "rank %.0f: %s (%.0f)", process->rank, process->program, thread->pid);
    else if (process)
        grid_format(&view->grid, "%s (%.0f)", process->program, thread->pid);
    else
        grid_format(&view->grid, "%.0f", amount(thread->pid));
}

static uint64_t key_of_process(const void *row)
{
    const struct report_sampled_thread *thread = row;
    return hash_bytes((double[]){thread->pid, amount(thread->process)}, sizeof(double[2]), 0);
}

static void show_sampled_owners(struct view *view)
{
    report_sampled_thread_list owners = view->report->sampling.threads;
    if (!view->by_thread)
        list_group(view->arena, &owners, report_sampled_thread, key_of_process);
    listing_show(view, owners, report_sampled_thread, view->by_thread ? "<Thread, sampled" : "<Process, sampled",
                 .add_names = add_sampled_owner, .order = AT(times.cpu_ns),
                 FIGURES({"On CPU", AT(times.cpu_ns), AS_TIME | SUMMED},
                         {"Blocked", AT(times.wait_ns), AS_TIME | SUMMED | IF_ANY},
                         {"Queued", AT(times.runnable_ns), AS_TIME | SUMMED | IF_ANY},
                         {"Idle", AT(idle_ns), AS_TIME | SUMMED | IF_ANY}));
}

void view_show_processes(struct view *view)
{
    if (view->by_thread || view->by_process)
        show_sampled_owners(view);
    if (view->report->processes.count > 1)
        show_processes(view);
    show_open_spans(view);
    show_troubled_threads(view);
}

void view_show_commands(struct view *view)
{
    if (view->report->commands.count > 1)
        listing_show(view, view->report->commands, report_command, "<Command", .name = AT(name),
                     FIGURES({"Runs", AT(runs), AS_COUNT | SUMMED}, {"On CPU", AT(cpu_ns), AS_TIME | SUMMED},
                             {"Alive", AT(wall_ns), AS_TIME | SUMMED}));
}
