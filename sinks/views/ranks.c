/* The sections on what ranks do together. */
#include "sinks/views/listing.h"

void view_show_collectives(struct view *view)
{
    listing_show(view, view->report->collectives, report_collective, "<Collective", .name = AT(name),
                 FIGURES({"Calls", AT(calls), AS_COUNT | SUMMED}, {"Bytes", AT(bytes), AS_BYTES | SUMMED},
                         {"Bandwidth", AT(bytes_per_second), AS_RATE},
                         {"On the bus", AT(bus_bytes_per_second), AS_RATE}, {"GPU time", AT(gpu_ns), AS_TIME | SUMMED},
                         {"In calls", AT(total_ns), AS_TIME | SUMMED}, {"Largest", AT(largest_bytes), AS_BYTES}));
}

static void add_rank(struct view *view, const void *row)
{
    const struct report_mpi_time *time = row;
    grid_format(&view->grid, isnan(time->rank) ? "pid %.0f" : "rank %.0f",
                amount(isnan(time->rank) ? time->pid : time->rank));
}

void view_show_mpi(struct view *view)
{
    listing_show(view, view->report->mpi, report_mpi_time, "<Time in MPI", .add_names = add_rank,
                 FIGURES({"Calls", AT(calls), AS_COUNT | SUMMED}, {"Total", AT(total_ns), AS_TIME | SUMMED},
                         {"Share", AT(share), AS_SHARE},
                         {"Point to point", AT(point_to_point_ns), AS_TIME | SUMMED | IF_ANY},
                         {"Waits", AT(wait_ns), AS_TIME | SUMMED | IF_ANY},
                         {"Collectives", AT(collective_ns), AS_TIME | SUMMED | IF_ANY},
                         {"Bytes", AT(bytes), AS_BYTES | SUMMED}));
}
