/* The flags that choose what a report covers, which `report`, `diff` and `check` share. */
#pragma once

#include "sinks/report/report.h"

#include <jansson.h>

/* A command numbers its own flags from FIRST_OWN_FLAG. */
enum { ROOT_FLAG = 256, FRAME_FLAG, WARMUP_FLAG, FROM_FLAG, TO_FLAG, FIRST_OWN_FLAG };

// clang-format off
#define REPORT_FLAGS                                  \
    {"root", required_argument, NULL, ROOT_FLAG},     \
    {"frame", required_argument, NULL, FRAME_FLAG},   \
    {"warmup", required_argument, NULL, WARMUP_FLAG}, \
    {"from", required_argument, NULL, FROM_FLAG},     \
    {"to", required_argument, NULL, TO_FLAG}
// clang-format on

#define REPORT_FLAGS_HELP                                                                               \
    "\nFor recordings and traces:\n"                                                                    \
    "      --root NAME     treat this zone as a frame; NAME may be a pattern, such as 'step *'\n"       \
    "      --frame NAME    start a frame at each zone, mark, kernel or CUDA call of this name\n"        \
    "      --warmup N      leave the first N frames out\n"                                              \
    "      --from TIME     leave out what began before this time from the start of the run, as in 2s\n" \
    "      --to TIME       leave out what began after this time\n"

#define NO_REPORT_FLAGS ((struct report_options){.warmup = -1})

/* Takes what flag_next() gave. False after a usage_error(), as for a flag that is not one of these. */
bool report_flag_apply(struct report_options *options, int flag);

/* For the functions that return whether all is well. */
#define refuse_usage(...) (usage_error(__VA_ARGS__), false)

void json_print(const json_t *document);
/* Whether `path`, which follows -o, can name a page. False after a usage_error(). */
bool page_path_is_sound(const char *path);
/* Says how writing the page went, and returns the exit status. */
int page_announce(const char *path, int error);
