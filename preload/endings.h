/* The ways in which a process ends that zprof must see: exit, _exit, quick_exit and a SIGINT to itself. */
#pragma once

void endings_init(void);
