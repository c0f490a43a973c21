/* The functions of the libcupti that was found at run time. */
#pragma once

#include "core/cupti_search.h"

#include <cupti.h>

#define CUPTI_FUNCTIONS(X)               \
    X(GetResultString)                   \
    X(GetCallbackName)                   \
    X(Subscribe)                         \
    X(Unsubscribe)                       \
    X(EnableCallback)                    \
    X(GetContextId)                      \
    X(GetGraphNodeId)                    \
    X(GetStreamIdEx)                     \
    X(ActivityRegisterCallbacks)         \
    X(ActivityRegisterTimestampCallback) \
    X(GetDeviceId)                       \
    X(ActivityDisable)                   \
    X(ActivityEnable)                    \
    X(ActivityEnableAndDump)             \
    X(ActivityFlushAll)                  \
    X(ActivityGetNextRecord)             \
    X(ActivityGetNumDroppedRecords)

#define DECLARE_CUPTI_FUNCTION(name) __typeof__(cupti##name) *(name);

struct cupti_functions {
    CUPTI_FUNCTIONS(DECLARE_CUPTI_FUNCTION)
};

extern HIDDEN struct cupti_functions cupti;
extern HIDDEN struct cupti_library cupti_library;

#define CUPTI_TURN_OFF "set ZPROF_CUPTI=off to silence this"

/* Fills in both. If it cannot, it has warned. */
bool cupti_load(void);
const char *cupti_remedy_for(CUptiResult result);

/* Warns that the GPU's part of the run is missing, and says so in the outputs. Only the first time counts. */
void cupti_report_failure(const char *cause, const char *remedy);
/* The same for the error that a function gave. Returns whether `result` is success. */
bool cupti_check(const char *function, CUptiResult result);
