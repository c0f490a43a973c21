#define DEFINES_ROWS
#include "sinks/tables/diff_data.h"
