/* The ways in which a process ends or changes that zprof must see: exit, _exit, quick_exit, exec and unshare. */
#pragma once

void endings_init(void);
