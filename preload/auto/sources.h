/* What gives zones. Each is started once, with its library relocated, though perhaps not yet constructed. */
#pragma once

#include "core/exports.h"

void torch_start(const struct exports *library);
void mpi_start(const struct exports *library);
void collector_start(const struct exports *python);
/* These two are for when Kokkos reads the old variable and the new one, and finds that it is not set. */
#define KOKKOS_OLD_VARIABLE "KOKKOS_PROFILE_LIBRARY"
#define KOKKOS_VARIABLE "KOKKOS_TOOLS_LIBS"
void kokkos_start_if_old(void);
const char *kokkos_tool_path(void);
/* For a release of PyTorch that is known. */
void tensors_start(void);
