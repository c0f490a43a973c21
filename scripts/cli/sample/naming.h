/* Gives a sighting's native frames their names, and weaves its Python calls in. */
#pragma once

#include "scripts/cli/sample/generated.h"
#include "scripts/cli/sample/news.h"

/* Innermost first. It lasts as long as the sighting and the generated code. */
typedef call_list named_stack;

void naming_name_stack(struct generated_code *generated, const struct sighting *sighting, named_stack *stack);
