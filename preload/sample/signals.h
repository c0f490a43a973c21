/* ZPROF_SAMPLE=signal: a timer on each thread's CPU clock makes it copy its stack for the sampler outside. */
#pragma once

/* At start-up, and in the child of a fork. It does nothing under another setting. */
void sample_signals_start(void);
