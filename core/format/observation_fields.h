/* The message in which a trace carries its samples and counter readings exactly, for zprof to read back. Viewers get a
 * drawing of them, which leaves much out. It is in Protocol Buffers' wire format; a process has any number, in order.
 * Texts, functions and frames keep the ids that core/samples.h gave them, by which the report breaks ties. Facts come
 * after them all. Times count from the trace's base. */
#pragma once

#define OBSERVATIONS_EVENT "zprof_observations" /* the name of the metadata event that holds one in JSON */
#define OBSERVATIONS_MAX_BYTES (4 * MIB)

enum {
    OBSERVED_PID = 1,  /* in the trace */
    OBSERVED_FACT,     /* of the companion */
    OBSERVED_OWN_FACT, /* of the process's own recording */
    OBSERVED_TEXT,
    OBSERVED_FUNCTION,
    OBSERVED_READING,
    OBSERVED_COLUMNS = 16, /* and up: lists of varints, which deflate far better than rows would */
};

enum { OBSERVED_FACT_SUBJECT = 1, OBSERVED_FACT_KEY, OBSERVED_FACT_TEXT };
enum { OBSERVED_ID = 1, OBSERVED_BYTES };                                                  /* of a text */
enum { OBSERVED_NAME = 2, OBSERVED_MODULE, OBSERVED_FILE, OBSERVED_LINE, OBSERVED_FLAGS }; /* after a function's id */
enum { OBSERVED_READING_TYPE = 1, OBSERVED_READING_NS, OBSERVED_READING_BODY };            /* see core/counters.h */

enum observed_column {
    /* Of each new frame: */
    COLUMN_ID,     /* less that of the one before in this message, modulo 2^32 */
    COLUMN_CALLER, /* the frame's id less its caller's */
    COLUMN_FUNCTION,
    COLUMN_LINE,
    /* Of each sample or turn: */
    COLUMN_STEP, /* nanoseconds since the one before in this message, or else since the base */
    COLUMN_TID,
    COLUMN_FRAME,
    COLUMN_NS,
    COLUMN_QUEUED_NS,
    COLUMN_STATE,
    COLUMN_FLAGS,
    /* Earlier releases wrote none of these: */
    COLUMN_KEY,
    COLUMN_OTHER_KEY,
    COLUMN_TURN,
    COLUMN_TURN_FLAGS,
    COLUMN_WAIT,
    COLUMN_MEMORY,
    COLUMN_BYTES,
    COLUMNS
};
