/* Prints the path of every field that a report's JSON can have, as in ".zones[].per_frame.calls". */
#define DEFINES_ROWS
#include "sinks/tables/report_data.h"

#include <stdio.h>

static void list_fields(struct row_type type, const char *place) // NOLINT(misc-no-recursion)
{
    for (const struct table_column *column = type.columns; column < type.columns + type.count; column++) {
        struct row_type inner = type.inner(column->offset);
        if (column->kind == COLUMN_FLAT) {
            list_fields(inner, place);
        } else if (!(column->traits & UNLISTED)) {
            char within[256];
            printf("%s.%s\n", place, column->name);
            snprintf(within, sizeof within, "%s.%s%s", place, column->name, column->kind == COLUMN_LIST ? "[]" : "");
            /* `runs` holds whole reports. */
            if (inner.columns && inner.columns != report_data_type().columns)
                list_fields(inner, within);
        }
    }
}

int main(void)
{
    list_fields(report_data_type(), "");
    return 0;
}
