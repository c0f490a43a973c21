/* Built several times. The copies have the same code at the same offsets, but frames of different sizes. */
#ifndef FRAME_BYTES
#define FRAME_BYTES 256
#endif

void probe_keep(void);

__attribute__((noinline)) static void NAME(void)
{
    volatile char frame[FRAME_BYTES];
    frame[0] = 0;
    probe_keep();
    frame[1] = frame[0];
}

void plugin_run(void)
{
    NAME();
    __asm__ volatile(""); /* prevents a tail call */
}
