/* Walking the loaded libraries takes the loader's lock, which the child of a fork would inherit locked. So a fork lets
 * such uses finish, and none begins during it. */
#pragma once

#include <stdbool.h>

/* Before the first use. It may allocate. */
void loader_use_watch_forks(void);
/* False during a fork, and then there is no use to end. */
bool loader_use_begin(void);
void loader_use_end(void);
