/* A program that leaves by the raw system call, as Go's do, runs no exit handler. So a job waits for the end of each
 * host, and writes the outputs if the host has not. */
#pragma once

#include "core/job.h"

void watch_host(const struct job *job);
