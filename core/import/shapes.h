#pragma once

#include "core/import/model.h"

/* The inputs of an operator in PyTorch's trace, as the text of core/operator_inputs.h. Returns false if it has none. */
bool import_operator_inputs(const struct event *event, char *text);
