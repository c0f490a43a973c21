#include "core/empty_run.h"

#include "core/log.h"
#include "core/settings.h"

#define NOTHING "nothing was recorded: "

bool empty_run_blame_window(bool has_opened, bool by_flags)
{
    const char *name = by_flags ? "--capture" : "ZPROF_CAPTURE";
    int64_t capture = setting_number(SETTING_CAPTURE);
    if (capture == CAPTURE_API && !has_opened)
        log_warn(NOTHING "%s is api, and the program called neither zprof_start nor cudaProfilerStart%s", name,
                 by_flags ? " before an event" : "");
    else if (capture == CAPTURE_MANUAL && !has_opened)
        log_warn(NOTHING "%s is manual, and no event came after a zprof control RECORDING start", name);
    else if (capture == CAPTURE_FRAMES && !has_opened)
        log_warn(NOTHING "%s is %s, and the run had none of those; say what a frame is with %s", name,
                 setting_text(SETTING_CAPTURE),
                 by_flags ? "--root or --frame" : "ZPROF_ROOT, ZPROF_FRAME or ZPROF_AUTO=torch");
    else if (capture != CAPTURE_ALL || setting_is_set(SETTING_DELAY) || setting_is_set(SETTING_DURATION))
        log_warn(NOTHING "no event fell inside the capture window (%s)",
                 by_flags ? "--capture, --delay, --duration" : "ZPROF_CAPTURE, ZPROF_DELAY, ZPROF_DURATION");
    else
        return false;
    return true;
}
