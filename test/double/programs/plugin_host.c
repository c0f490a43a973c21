/* Runs the scenarios from a library opened with RTLD_LOCAL, as Python opens an extension: cudart is then out of
 * RTLD_NEXT's reach. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    void *plugin = dlopen("$ORIGIN/plugin.so", RTLD_NOW | RTLD_LOCAL);
    int (*plugin_main)(int, char **) = plugin ? dlsym(plugin, "plugin_main") : NULL;
    if (!plugin_main) {
        fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
    return plugin_main(argc, argv);
}
