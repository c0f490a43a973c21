/* The tables of what ranks do together. */
#include "sinks/views/view.h"

void table_show_collectives(struct view *view)
{
    rows_show_list(view, view_part(view, "collectives"), "<Collective",
                   COLUMNS(COUNT("Calls", "calls"), BYTES_SUM("Bytes", "bytes"),
                           {"Bandwidth", "bytes_per_second", scaled_rate, 0},
                           {"On the bus", "bus_bytes_per_second", scaled_rate, 0}, TIME_SUM("GPU time", "gpu_ns"),
                           TIME_SUM("In calls", "total_ns"), BYTES("Largest", "largest_bytes")),
                   rows_add_name);
}

static void add_rank_name(struct grid *grid, const json_t *item)
{
    bool has_rank = json_is_number(json_object_get(item, "rank"));
    grid_take(grid, text_format(has_rank ? "rank %lld" : "pid %lld", field_id(item, has_rank ? "rank" : "pid")));
}

void table_show_mpi(struct view *view)
{
    rows_show_list(view, view_part(view, "mpi"), "<Time in MPI",
                   COLUMNS(COUNT("Calls", "calls"), TIME_SUM("Total", "total_ns"), {"Share", "share", scaled_share, 0},
                           TIME_IF_ANY("Point to point", "point_to_point_ns"), TIME_IF_ANY("Waits", "wait_ns"),
                           TIME_IF_ANY("Collectives", "collective_ns"), BYTES_SUM("Bytes", "bytes")),
                   add_rank_name);
}
