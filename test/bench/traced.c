/* The one function that is built with -pg, so that uftrace records it and nothing else. */
void traced_function(void)
{
    __asm__ volatile("");
}
