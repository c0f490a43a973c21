/* What gives zones. Each is started once, with its library relocated, though perhaps not yet constructed. */
#pragma once

#include "core/exports.h"

void torch_start(const struct exports *library);
void mpi_start(const struct exports *library);
void collector_start(const struct exports *python);
/* For a release of PyTorch that is known. */
void tensors_start(void);
