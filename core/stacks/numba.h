/* Numba's symbols lead to the Python functions that they were compiled from. */
#pragma once

#include "core/python.h"
#include "core/stacks/modules.h"

#include <sys/types.h>

/* For a symbol of that module of generated code. As in "package::module::function", on the heap. What Numba made up
 * gets the name of the user's function that it serves. */
char *numba_readable_name(pid_t pid, const struct module *module, const char *symbol);
/* Whether it is likely to have other functions of the user's inlined. */
bool numba_hides_calls(const struct module *module, const char *symbol);
/* NULL unless the name is that of a function in a module that the process has imported. */
const struct function *numba_find_source(struct python python, pid_t pid, struct function_table *functions,
                                         const char *name);
