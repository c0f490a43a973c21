/* The functions of the libcupti that was found at run time. */
#pragma once

#include "core/base.h"

#include <cupti.h>

#define CUPTI_FUNCTIONS(X)       \
    X(GetResultString)           \
    X(GetCallbackName)           \
    X(Subscribe)                 \
    X(Unsubscribe)               \
    X(EnableCallback)            \
    X(GetContextId)              \
    X(GetStreamIdEx)             \
    X(ActivitySetAttribute)      \
    X(ActivityRegisterCallbacks) \
    X(ActivityEnable)            \
    X(ActivityEnableAndDump)     \
    X(ActivityFlushAll)          \
    X(ActivityGetNextRecord)     \
    X(ActivityGetNumDroppedRecords)

#define DECLARE_CUPTI_FUNCTION(name) __typeof__(cupti##name) *(name);

struct cupti_functions {
    CUPTI_FUNCTIONS(DECLARE_CUPTI_FUNCTION)
};

extern HIDDEN struct cupti_functions cupti;

/* Warns that the GPU's part of the run is missing, and says so in the outputs. Only the first time counts. */
void cupti_report_failure(const char *cause, const char *remedy);
/* The same for the error that a function gave. Returns whether `result` is success. */
bool cupti_check(const char *function, CUptiResult result);
