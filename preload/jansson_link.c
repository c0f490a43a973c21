/* Debian compiles the static jansson for executables, and its one use of `stdin` cannot be linked into a shared
 * library. That use only names the source in json_loadf's errors, so --wrap=stdin sends it here. */
#include <stdio.h>

FILE *__wrap_stdin;
