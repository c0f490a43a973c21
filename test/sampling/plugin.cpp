// Built twice, so that two libraries with different names take turns at one address.
namespace NAME
{
volatile unsigned long sink;

__attribute__((noinline, visibility("hidden"))) void spin(int turns)
{
    for (int turn = 0; turn < turns; turn++)
        sink = sink * 31 + turn;
}
} // namespace NAME

extern "C" void plugin_spin()
{
    NAME::spin(100000);
    NAME::sink = 0;
}
