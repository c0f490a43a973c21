/* Stack samples, as a companion recording holds them. Numbers here are on disk: add to the end
 * of an enum or a struct, and never reorder. */
#pragma once

#include "core/format.h"

#define STACK_MAX_FRAMES 512
#define PYTHON_EXIT_FUNCTION "(interpreter exiting)"
/* It stands between an event loop and a callback that is blocked, or has computed for longer than the grace. Its line
 * is a mark that tells one callback from the next. */
#define LOOP_HOLD_FUNCTION "(holding the event loop)"
/* Stands for all of a Node.js program's functions that have no name. */
#define UNNAMED_JAVASCRIPT "(JavaScript)"
#define NUMBA_ADVICE                                                                                   \
    "This includes compiled functions that it calls. To tell them apart, clear Numba's cache and set " \
    "NUMBA_DEBUGINFO=1."
#define NODE_ADVICE "To see its functions, start Node.js with --perf-basic-prof --interpreted-frames-native-stack."
#define LOOP_GRACE_NS 10000000

enum function_flag {
    FUNCTION_IS_PYTHON = 1,
    FUNCTION_IS_SYSTEM = 2,    /* of the C library, a language's runtime or CUDA's: not the program's own */
    FUNCTION_IS_UNNAMED = 4,   /* its name is its module and offset */
    FUNCTION_IS_INSTALLED = 8, /* native code of a package, which the user did not write */
    FUNCTION_IS_COMMAND = 16,  /* it stands for a whole program, under that one's name */
    FUNCTION_HIDES_CALLS = 32, /* Numba has inlined functions of the user's, and left no record of where */
};

/* ENTRY_FUNCTION */
struct function_entry {
    name_id name, module, file;
    uint32_t line; /* where it is defined; 0 if that is not known */
    uint32_t flags;
};

/* ENTRY_FRAME. Frames form a tree, so that a stack is one id. */
struct frame_entry {
    name_id caller; /* an earlier frame; 0 for the outermost */
    name_id function;
    uint32_t line; /* where it stood in the function's file; 0 if that is not known */
};

enum thread_state {
    /* On a CPU: */
    STATE_WORKING,
    STATE_KERNEL,
    STATE_SPINNING,
    STATE_SPINNING_FOR_GPU,
    /* Ready, without one: */
    STATE_RUNNABLE,
    /* Blocked: */
    STATE_LOCK,
    STATE_GIL,
    STATE_IO,
    STATE_SLEEP,
    STATE_GPU,
    STATE_CHILD,
    STATE_OTHER,
    THREAD_STATES
};

static inline bool state_is_on_cpu(enum thread_state state)
{
    return state < STATE_RUNNABLE;
}

static inline bool state_is_blocked(enum thread_state state)
{
    return state > STATE_RUNNABLE;
}

enum sample_flag {
    SAMPLE_IS_IDLE = 1,         /* a worker that waits to be given work, or a launcher that waits for its children */
    SAMPLE_IS_CUT = 2,          /* the native stack does not reach the thread's start */
    SAMPLE_IS_TORN = 4,         /* the Python stack changed while it was read */
    SAMPLE_IS_LOST = 8,         /* it stands for samples that found no room, and has no stack */
    SAMPLE_LACKS_NATIVE = 16,   /* as when it was polled on the CPU, where the registers cannot be read */
    SAMPLE_CONTINUES_WAIT = 32, /* the thread has not run since its previous sample */
    SAMPLE_ENDS_THREAD = 64,    /* it has no stack, and holds whatever time was left over */
    SAMPLE_IN_PAGE_FAULT =
        128, /* its STATE_KERNEL is for pages that are handed out or taken back, not for other calls */
};

/* A change in whether a thread can go on, from the kernel's switch records. */
enum turn {
    TURN_NONE,
    TURN_STARTS,  /* the other thread started it, or is itself after an exec. The frame is the command */
    TURN_BLOCKS,  /* with the stack and the state of the wait. The other is the one that it joins, if any */
    TURN_RESUMES, /* the other woke it, or else a timer, a device or something outside the run did */
    TURN_QUEUED,  /* it has waited `queued_ns` for a core. The other had that core, or else another program */
    TURN_ENDS,
    TURN_LOST, /* its turns are not known from here until the next one */
};

enum turn_flag {
    TURN_IS_OF_PROCESS = 1, /* the thread is its process's first */
    /* Of a block: */
    TURN_HAS_WAKER = 2, /* a thread could end it */
    TURN_IS_LOCK = 4,   /* it waits for its turn at a lock, and not for news */
    TURN_IS_SHARED = 8, /* on a futex that processes share */
    TURN_IS_SERVING = 16,
    TURN_FOLLOWS_END = 32, /* the goroutine that it last ran has ended, and others may wait for that */
    /* Of a resume: */
    TURN_IS_GUESS = 32,    /* the waker is known only from who ran then */
    TURN_IS_DOUBTFUL = 64, /* and another is about as likely */
    TURN_TIMED_OUT = 128,
};

/* What is known of a long wait. */
enum wait_flag {
    WAIT_IS_KNOWN = 1,
    WAIT_ENDS_SOON = 2,  /* by a time limit, or because it is a write to a disk */
    WAIT_IS_SERVING = 4, /* for clients, a terminal or the standard input */
    WAIT_IS_SHARED = 8,  /* another process of the run could end it */
    WAIT_IS_JOIN = 16,   /* for the end of the holder */
    WAIT_IS_ON_PIPE = 32,
    WAIT_IS_WRITE = 64,
    WAIT_IS_FOR_LOCK = 128, /* for sure, and so not for a signal */
};

enum memory_change {
    MEMORY_NONE,
    /* The process's levels, of which the first comes last in each reading: */
    MEMORY_PRIVATE, /* resident, and of no file */
    MEMORY_SHARED,
    MEMORY_FILES,
    MEMORY_INHERITED, /* of the private, at a fork */
    MEMORY_ADDRESSES,
    MEMORY_GONE, /* with the process, or its program */
    /* Samples, each with its stack: */
    MEMORY_TOUCHED,
    MEMORY_COPIED, /* on a write after a fork */
    MEMORY_ALLOCATED,
    MEMORY_RELEASED,  /* what was touched or allocated with this stack */
    MEMORY_REWRITTEN, /* likewise, and has since been filled anew */
};

/* RECORD_SAMPLE. It stands for `ns` of the thread's time, which ended about when it was taken. With a `turn` it is a
 * RECORD_TURN, and with `memory` a RECORD_MEMORY; those stand for a moment. */
struct sample {
    uint32_t tid;  /* 0 for a descendant process that was too short-lived for a recording of its own */
    name_id frame; /* the innermost; 0 if there is no stack */
    uint64_t ns;
    uint32_t queued_ns; /* spent runnable without a CPU, beside `ns` */
    uint8_t state;
    uint8_t flags;
    /* Of a turn. A key names a thread in the whole run, and is never a tid; a sample has one if its tid is 0. */
    uint32_t key, other_key;
    uint8_t turn, turn_flags;
    uint8_t wait; /* of a long one, whose `other_key` is the tid of its holder if that is known */
    uint8_t memory;
    uint64_t bytes; /* of memory. For a long wait, a number that tells its futex from others. For the block of an event
                     * loop, the nanoseconds since the timer that it waits for was set, or 0 */
} PACKED;

#define THREAD_KEY_MARK (UINT32_C(1) << 31)

/* What would be missing without it. */
static inline struct sample_loss sample_loss_of(const struct sample *sample)
{
    return (struct sample_loss){sample->ns > 0, state_is_on_cpu(sample->state) ? sample->ns : 0};
}

static inline void sample_loss_add(struct sample_loss *sum, struct sample_loss part)
{
    sum->count += part.count;
    sum->cpu_ns += part.cpu_ns;
}

/* Values of RUN_OBSERVER. */
#define SAMPLED_BY_PERF "perf"
#define SAMPLED_BY_SIGNAL "signal"
#define SAMPLED_BY_POLLING "polling"

/* Keys of FACT_SAMPLING. */
enum sampling_fact {
    SAMPLING_RATE,        /* in hertz, as text */
    SAMPLING_WAS_STOPPED, /* present if the process was killed, or went on after the sampling */
    /* Sentences for the report: */
    SAMPLING_NOTE_ON_METHOD,
    SAMPLING_NOTE_ON_MEMORY,
    SAMPLING_NOTE_ON_PYTHON,
    SAMPLING_NOTE_ON_CALLS,
    SAMPLING_NOTE_ON_SWITCHES,
    SAMPLING_NOTE_ON_HEAP,
    SAMPLING_NOTE_ON_GENERATED_CODE,
    SAMPLING_FACTS,
    /* Figures, which leave room for more sentences: */
    SAMPLING_CORES = 64, /* how many the process may use, and a hash of which in hexadecimal */
    SAMPLING_THROTTLED, /* of the whole job so far: nanoseconds over all CPUs, and the quota in thousandths of a core */
    SAMPLING_RANK,      /* by its environment */
    SAMPLING_EXIT,      /* as wait() gives it */
    SAMPLING_USAGE,     /* of a run's first process: nanoseconds on the CPU and peak bytes, as wait4() gives them */
    SAMPLING_MEMORY_LIMIT,  /* bytes of memory, of address space or 0, and whether the first is a cgroup's */
    SAMPLING_OUT_OF_MEMORY, /* one of these two, if the kernel killed for memory */
};

#define OUT_OF_MEMORY_OWN "own"
#define OUT_OF_MEMORY_IN_RUN \
    "in the run" /* the sampler was killed first, and so could not say which process was next */
