/* What a CUDA function does, told by its name, so that a recorded call and an imported one count alike. */
#pragma once

#include "core/records.h"

/* `name` is plain, such as "cudaMemcpyAsync": no "_v2" or "_ptsz". */
enum call_kind call_kind_of(const char *name);
