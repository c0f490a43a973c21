/* A program that leaves by the raw system call, as Go's do, runs no exit handler. So a job waits for the end of each
 * host, and writes the outputs if the host has not. */
#pragma once

#include "core/job.h"

#define STATUS_UNKNOWN (-1)

void watch_host(const struct job *job);
/* The wait status of a host that has just ended. */
int watch_find_status(pid_t host, int pidfd);
/* Writes the outputs of a host that ended so. */
void watch_export(struct job job, int status);
