/* Reads GPU work by the conventions of XLA's profiler, which JAX and TensorFlow use. Only the names of its processes
 * and threads tell what an event is, so this follows the reading of the whole file. */
#pragma once

#include "core/import/model.h"

/* Does nothing to another tool's trace. */
void import_convert_xla(struct import *import);
