/* Shortens names so that they fit, and can still be told apart. They have passed through name_for_terminal(). */
#pragma once

#include "core/base.h"

enum cut { CUT_END, CUT_MIDDLE, CUT_START };

struct fitted_name {
    const char *text;
    size_t width;
    enum cut cut;
    char *fitted; /* the result, on the heap */
};

/* Names that differ give results that differ. */
void names_fit(struct fitted_name *names, size_t count);
/* For one name in a sentence, which need not have been escaped. On the heap. */
char *name_fitted(const char *name, size_t width, enum cut cut);
