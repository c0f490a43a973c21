/* Keeps a recording within reach of a process that gives up root's rights or its view of the file system. Call these
 * just before it does. */
#pragma once

#include <sys/types.h>

/* Gives this process's recording to `user`; (uid_t)-1 leaves its owner. Does nothing unless it is root. */
void storage_hand_over(uid_t user);
/* Lets `user` record into the folder of `zprof run`, and follow its orders. Call it under a host guard. */
void folder_admit_user(const char *folder, uid_t user);
