/* The sections on the host's memory and on what holds a GPU's. */
#include "sinks/views/listing.h"

#define NOTABLE_BYTES (100.0 * MIB)
#define LEAST_HOLDER_SHARE 0.01

static void add_process(struct view *view, const void *row)
{
    const struct report_process_memory *process = row;
    grid_format(&view->grid, "%s (%.0f)",
                process->rank >= 0 ? arena_format(view->arena, "rank %.0f", process->rank) : process->program,
                amount(process->pid));
}

static void add_holder(struct view *view, const void *row)
{
    const struct report_holder *holder = row;
    grid_add(&view->grid, holder->line > 0 ? arena_format(view->arena, "%s:%.0f", basename(holder->file), holder->line)
                                           : basename(holder->file));
}

static void show_host(struct view *view, const struct report_memory *memory)
{
    const struct report_memory_levels *job = &memory->job;
    bool grows = job->growth_per_frame_bytes > 0;
    list_each (finding, &view->report->findings)
        grows |= strcmp(finding->kind, "memory_growth") == 0 || strcmp(finding->kind, "out_of_memory") == 0;
    if (!(job->peak_bytes >= NOTABLE_BYTES || grows ||
          (job->exists && (view->top_is_chosen || strcmp(memory->method, "heap") == 0))))
        return;
    page_heading(&view->page, "Memory (by %s): peak %s%s", memory->method, scaled_bytes(job->peak_bytes).text,
                 memory->is_cgroups_limit ? arena_format(view->arena, ", limit %s", scaled_bytes(job->limit_bytes).text)
                                          : "");
    page_line(&view->page, 1, "%s in mapped files; %s that no sample explains", scaled_bytes(memory->file_bytes).text,
              scaled_bytes(memory->unexplained_bytes).text);
    listing_show(view,
                 rows_where(view, holder, &memory->growth,
                            holder->bytes >= LEAST_HOLDER_SHARE * job->peak_bytes || view->top_is_chosen),
                 report_holder, strcmp(memory->method, "heap") == 0 ? "<Allocated in|/At" : "<Touched in|/At",
                 .name = AT(name), .add_names = add_holder, .most = view_few(view),
                 FIGURES({"Held at peak", AT(bytes), AS_BYTES | SUMMED},
                         {"Grown", AT(grown_bytes), AS_BYTES | SUMMED | IF_ANY},
                         {"Copied on write", AT(copied_bytes), AS_BYTES | SUMMED | IF_ANY},
                         {"May be others'", AT(temporary_bytes), AS_BYTES | SUMMED | IF_ANY}));
    if (memory->host.count > 1)
        listing_show(view, memory->host, report_process_memory, "<Memory of", .add_names = add_process,
                     .most = view_few(view),
                     FIGURES({"Resident", AT(levels.peak_bytes), AS_BYTES}, {"Its own", AT(own_bytes), AS_BYTES},
                             {"Shared", AT(shared_bytes), AS_BYTES | IF_ANY},
                             {"Copied on write", AT(copied_bytes), AS_BYTES | IF_ANY},
                             {"Growth a second", AT(levels.growth_per_second_bytes), AS_BYTES | IF_ANY}));
}

static void add_gpu_holder(struct view *view, const void *row)
{
    const struct report_gpu_holder *holder = row;
    grid_add(&view->grid, short_path_words(view->arena, &holder->zone));
    grid_add(&view->grid, holder->site);
}

/* The fullest stands for all. */
static void show_gpu(struct view *view, const struct report_gpu_memory *gpu)
{
    page_heading(&view->page, "Memory of GPU %.0f%s (by %s): peak %s%s", amount(gpu->device),
                 gpu->rank >= 0 ? arena_format(view->arena, " on rank %.0f", gpu->rank) : "", gpu->source,
                 scaled_bytes(gpu->peak_allocated_bytes).text,
                 gpu->peak_reserved_bytes > 0
                     ? arena_format(view->arena, ", reserved %s", scaled_bytes(gpu->peak_reserved_bytes).text)
                     : "");
    if (gpu->unexplained_bytes > LEAST_HOLDER_SHARE * gpu->peak_allocated_bytes)
        page_line(&view->page, 1, "%s of it is in small tensors, or was there before the recording",
                  scaled_bytes(gpu->unexplained_bytes).text);
    listing_show(view, gpu->at_peak, report_gpu_holder, "^Allocated in|/At", .add_names = add_gpu_holder,
                 .most = view_few(view), FIGURES({"Held at peak", AT(bytes), AS_BYTES | SUMMED}));
}

void view_show_memory(struct view *view)
{
    const struct report_memory *memory = &view->report->memory;
    show_host(view, memory);
    if (memory->gpu.count)
        show_gpu(view, memory->gpu.items[0]);
}
