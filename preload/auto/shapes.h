#pragma once

#include "core/records.h"

/* Returns whether the arguments of PyTorch 2.`minor` can be read. If not, it has said so. */
bool shapes_start(long minor);
/* In an observer's start callback: the text of core/operator_inputs.h for an at::RecordFunction, or 0. */
name_id shapes_of(const void *operation, const char *name);
