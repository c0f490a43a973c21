/* What gives zones. Each is started once, with its library relocated, though perhaps not yet constructed. */
#pragma once

#include "core/exports.h"

void torch_start(const struct exports *library);
void mpi_start(const struct exports *library);
void collector_start(const struct exports *python);
/* Returns the value to give to one of Kokkos's variables that is not set, or NULL. */
const char *kokkos_answer(const char *variable);
/* For a release of PyTorch that is known. */
void tensors_start(void);
