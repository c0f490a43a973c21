/* Each copy that is loaded takes eight bytes of glibc's static reserve for thread-locals. */
static __thread long word __attribute__((tls_model("initial-exec")));

long *filler_word(void)
{
    return &word;
}
