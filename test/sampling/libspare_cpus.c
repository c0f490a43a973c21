/* Makes the machine look like a virtual one that has room for many more CPUs than it has. */
#include <dlfcn.h>
#include <unistd.h>

long sysconf(int name)
{
    long (*next)(int) = dlsym(RTLD_NEXT, "sysconf");
    return next(name) + (name == _SC_NPROCESSORS_CONF ? 512 : 0);
}
