/* Finds and calls its tool as Kokkos 4 does. It prints the tool's name, and whether that wants fences. */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct space {
    char name[64];
};

#define CALL(name, parameters, ...) ((void(*) parameters)dlsym(tool, "kokkosp_" name))(__VA_ARGS__)

/* As some programs do before they start Kokkos. */
__attribute__((noinline)) static bool sees_tool(void)
{
    return getenv("KOKKOS_TOOLS_LIBS") || getenv("KOKKOS_PROFILE_LIBRARY");
}

int main(void)
{
    sees_tool();
    printf("%s", sees_tool() ? "seen " : "");
    const char *old = getenv("KOKKOS_PROFILE_LIBRARY"), *path = getenv("KOKKOS_TOOLS_LIBS");
    if (old && path && strcmp(old, path) != 0)
        abort();
    path = path ? path : old;
    void *tool = path ? dlopen(path, RTLD_NOW | RTLD_GLOBAL) : NULL;
    printf("%s", path ? basename(path) : "none");
    if (!tool)
        return 0;
    bool settings[256] = {true};
    CALL("request_tool_settings", (uint32_t, bool *), 1, settings);
    printf(" %s", settings[0] ? "fences" : "flows");

    uint64_t kernel;
    struct space host = {"Host"};
    CALL("push_profile_region", (const char *), "step");
    CALL("begin_parallel_for", (const char *, uint32_t, uint64_t *), "flux", 0, &kernel);
    CALL("end_parallel_for", (uint64_t), kernel);
    CALL("begin_deep_copy", (struct space, const char *, void *, struct space, const char *, void *, uint64_t), host,
         "to", NULL, host, "from", NULL, 4096);
    CALL("end_deep_copy", (void));
    CALL("pop_profile_region", (void));
    CALL("begin_parallel_reduce", (const char *, uint32_t, uint64_t *), "energy", 0, &kernel);
    CALL("end_parallel_reduce", (uint64_t), kernel);
}
