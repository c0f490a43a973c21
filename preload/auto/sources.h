/* What gives zones. Each is started once, with its library relocated, though perhaps not yet constructed. */
#pragma once

#include "core/exports.h"

void torch_start(const struct exports *library);
void mpi_start(const struct exports *library);
void collector_start(const struct exports *python);
/* These two are for when one of Kokkos's variables is read and is not set. The second gives its value, or NULL. */
#define KOKKOS_OLD_VARIABLE "KOKKOS_PROFILE_LIBRARY"
void kokkos_start_if_old(void);
const char *kokkos_answer(const char *variable, uintptr_t caller);
/* For a release of PyTorch that is known. */
void tensors_start(void);
