/* A user's program, built against the installed headers. */
#include <stdio.h>
#include <zprof_profile.h>

int main(void)
{
    for (int step = 0; step < 3; step++) {
        ZPROF_ZONE("step");
        PROFILE_RANGE("solve", PROFILE_BLUE);
    }
    puts(ZPROF_VERSION);
    return 0;
}
