/* Why a run under a bare preload recorded nothing. */
#pragma once

/* Warns, if this is the run's first process and no other has recorded. It says nothing in a signal handler. */
void empty_run_explain(void);
