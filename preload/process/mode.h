/* This process's part in the run, and what its events are for. Every way in asks here first. */
#pragma once

#include "core/run.h"

enum session_mode {
    MODE_BOUND = 1,
    MODE_RECORDS = 2,
    MODE_FORWARDS = 4, /* the nvtx backend */
    MODE_SYNCS = 8,    /* ZPROF_SYNC=zones */
};

#define MODE_PLAIN_RECORDING (MODE_BOUND | MODE_RECORDS)

/* 0 until the backend is bound; constant afterwards. */
extern HIDDEN unsigned session_bound_mode;
extern HIDDEN struct run session_run;

/* Makes the calling process the one that owns the library's state: at the start, and in the child of a fork. */
void session_claim_process(void);
/* False in a vfork child, which shares our memory and must leave it alone, and before session_init(). */
bool session_is_own_process(void);

/* Other libraries' constructors run before ours, so any way in may be the one that has to start the library. These
 * four are its only calls upwards: preload/start.c, which knows every part, defines them. */
void session_init(void);
/* Binds the backend, to none if that is the setting. Returns the mode. */
unsigned session_bind(void);
unsigned session_bind_if_wanted(void);
/* As zprof_set_config(). */
int session_configure(const char *key, const char *value);

/* The mode for an event: the first one binds the backend, if there is one to bind. */
static inline unsigned session_mode(void)
{
    unsigned mode = __atomic_load_n(&session_bound_mode, __ATOMIC_ACQUIRE);
    return likely(mode) ? mode : session_bind_if_wanted();
}
