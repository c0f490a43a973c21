/* Which function stands for a stack. */
#pragma once

#include "core/meanings.h"
#include "sinks/labels/sample_entries.h"
#include "sinks/tables/report_data.h"

/* How well a function says where a program is, from worst to best. */
enum function_rank {
    RANK_NOTHING = 1,
    RANK_SYSTEM,
    RANK_UNNAMED,
    RANK_PLUMBING, /* the interpreter, Python's standard library, and the top level of other libraries */
    RANK_NATIVE,
    RANK_LINE,    /* the program's <module>, <lambda> and the like, which only their line tells apart */
    RANK_LIBRARY, /* above a line, since a script may do no more than call a library's main function */
    RANK_OWN,
    RANK_MPI,
};

/* `flags` are of enum function_flag. `file` may be NULL. */
enum function_rank function_rank(const char *name, const char *file, uint32_t flags);
/* The same for a function as a report lists it. */
enum function_rank function_rank_in_report(const struct report_function_name *function, const char *file,
                                           bool is_system);

/* How surely a function is one that the user can change. */
enum charge { CHARGE_NONE, CHARGE_LIBRARY, CHARGE_LINE, CHARGE_OWN };

/* Each id is one of the stack's frames, or 0 if it has no such frame. */
struct stack_summary {
    name_id own;          /* it stands for the stack: the innermost of the best rank, or the call that entered MPI */
    name_id python;       /* the innermost in Python */
    name_id named_python; /* likewise, of the program's or a library's named functions */
    name_id charged;      /* the innermost in the user's own code, which its time is charged to; else `own` */
    name_id callee;       /* what that called, by its most telling name */
    uint8_t charge;       /* of `charged` */
    uint8_t callee_rank;
    uint32_t
        meanings; /* INPUT or COMMUNICATION, whichever is outermost; IMPORT; PYTHON_EXIT; COMPILING; MPI_FINALIZE */
    uint8_t rank; /* of `own`; 0 without frames */
    bool is_in_library; /* a Python library was called last, and not the program's own code */
};

/* For one dictionary. A zeroed one is empty. */
struct stacks {
    ARRAY(struct stack_summary) by_id; /* of frames, and of functions as if each were a whole stack */
    ARRAY(name_id) unknown;
};

struct stack_summary stacks_summary(struct stacks *stacks, struct dictionary *dictionary, name_id frame);
void stacks_free(struct stacks *stacks);

/* A module is imported only once, and a wait for Python's lock is another thread's doing. */
static inline bool stack_holds_loop(const struct stack_summary *stack, const struct sample *sample)
{
    return (stack->meanings & (MEANING(LOOP_HOLD) | MEANING(IMPORT))) == MEANING(LOOP_HOLD) &&
           sample->state != STATE_GIL;
}
