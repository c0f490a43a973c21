/* Gives a raw sample's native frames their names, and weaves its Python calls in. */
#pragma once

#include "core/sample/batch.h"
#include "core/stacks/generated.h"

/* Innermost first. It lasts as long as the raw sample and the generated code. */
typedef call_list named_stack;

void symbolize_stack(struct generated_code *generated, const struct raw_sample *raw, named_stack *stack);
