/* The tests link this at the address of gVisor's vDSO, and make its dynamic section read-only. */
int like_a_system_call(void)
{
    return 0;
}
