/* Gives a sighting's native frames their names, and weaves its Python calls in. */
#pragma once

#include "scripts/cli/sample/generated.h"
#include "scripts/cli/sample/news.h"

struct naming {
    struct map functions; /* of pointers, by module and name */
    ARRAY(struct call) places;
};

/* Innermost first. */
typedef ARRAY(struct call) named_stack;

void naming_name_stack(struct naming *naming, struct generated_code *generated, const struct sighting *sighting,
                       named_stack *stack);
void naming_free(struct naming *naming);
