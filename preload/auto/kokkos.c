/* Kokkos's labels, through its interface for tools. Kokkos is mostly linked statically, so it is made to load this
 * library as its tool, by answering for the variable that names one. */
#include "core/host_guard.h"
#include "preload/auto/sources.h"
#include "preload/auto/zones.h"
#include "preload/process/environment.h"
#include "preload/process/exported.h"

#include <stdio.h>

#define SAME_FUNCTION_BYTES (8 * KIB)
/* Regions have a domain of their own, so that one that is left open or closed twice harms no other zone. */
#define DOMAIN_REGION (DOMAIN_AUTO - 1)

struct space {
    char name[64];
};

static void begin(const char *label, uint32_t domain)
{
    if (auto_is_recording())
        recorder_begin((struct open_zone){.name = auto_name(label, CATEGORY_KOKKOS), .domain = domain});
}

static void end(uint32_t domain)
{
    if (auto_is_recording())
        recorder_end(domain, 0);
}

#define KERNEL_CALLBACKS(kind)                                                                      \
    EXPORT void kokkosp_begin_parallel_##kind(const char *label, uint32_t device, uint64_t *kernel) \
    {                                                                                               \
        (void)device;                                                                               \
        *kernel = 0;                                                                                \
        begin(label, DOMAIN_AUTO);                                                                  \
    }                                                                                               \
    EXPORT void kokkosp_end_parallel_##kind(uint64_t kernel)                                        \
    {                                                                                               \
        (void)kernel;                                                                               \
        end(DOMAIN_AUTO);                                                                           \
    }
KERNEL_CALLBACKS(for)
KERNEL_CALLBACKS(reduce)
KERNEL_CALLBACKS(scan)

EXPORT void kokkosp_push_profile_region(const char *label)
{
    begin(label, DOMAIN_REGION);
}

EXPORT void kokkosp_pop_profile_region(void)
{
    end(DOMAIN_REGION);
}

EXPORT void kokkosp_begin_deep_copy(struct space to_space, const char *to_label, const void *to,
                                    struct space from_space, const char *from_label, const void *from, uint64_t bytes)
{
    (void)to_space, (void)to_label, (void)to, (void)from_space, (void)from_label, (void)from;
    if (!auto_is_recording())
        return;
    struct auto_arguments arguments = {0};
    auto_add(&arguments, name_of_text("bytes"), bytes);
    auto_begin_with(auto_name("Kokkos::deep_copy", CATEGORY_KOKKOS), &arguments);
}

EXPORT void kokkosp_end_deep_copy(void)
{
    end(DOMAIN_AUTO);
}

/* Unless it is told otherwise, Kokkos waits for the device around every call to a tool. */
EXPORT void kokkosp_request_tool_settings(uint32_t count, bool *requires_global_fencing)
{
    (void)count;
    *requires_global_fencing = false;
}

static void set_callback(const struct exports *kokkos, const char *event, const char *parameters, void *callback)
{
    char symbol[160];
    snprintf(symbol, sizeof symbol, "_ZN6Kokkos5Tools12Experimental%zuset_%s_callbackEPFv%sE",
             strlen(event) + strlen("set__callback"), event, parameters);
    void (*setter)(void *) = exports_address(kokkos, symbol);
    if (setter)
        setter(callback);
}

/* An old Kokkos aborts if a flag names another tool than its variable does, so it gets the callbacks directly. A tool
 * that it then loads replaces them. It is known by its fence, which has had a label since 3.5. */
void kokkos_start_if_old(void)
{
    GUARD_HOST();
    struct exports kokkos;
    if (!exports_with("_ZN6Kokkos5fenceEv", &kokkos))
        return;
    set_callback(&kokkos, "begin_parallel_for", "PKcjPm", kokkosp_begin_parallel_for);
    set_callback(&kokkos, "begin_parallel_reduce", "PKcjPm", kokkosp_begin_parallel_reduce);
    set_callback(&kokkos, "begin_parallel_scan", "PKcjPm", kokkosp_begin_parallel_scan);
    set_callback(&kokkos, "end_parallel_for", "m", kokkosp_end_parallel_for);
    set_callback(&kokkos, "end_parallel_reduce", "m", kokkosp_end_parallel_reduce);
    set_callback(&kokkos, "end_parallel_scan", "m", kokkosp_end_parallel_scan);
    set_callback(&kokkos, "push_region", "PKc", kokkosp_push_profile_region);
    set_callback(&kokkos, "pop_region", "v", kokkosp_pop_profile_region);
}

/* Kokkos reads the old variable and, a little further on in one function, the new one. It would abort if both were set
 * and differed. Programs read the new one too, to see whether a tool is in use, and must find it as it is. */
const char *kokkos_answer(const char *variable, uintptr_t caller)
{
    static uintptr_t reader_of_old;
    bool is_old = strcmp(variable, KOKKOS_OLD_VARIABLE) == 0;
    uintptr_t previous = __atomic_exchange_n(&reader_of_old, is_old ? caller : 0, __ATOMIC_RELAXED);
    const char *path = environment_library_path();
    bool is_kokkos = previous && caller - previous < SAME_FUNCTION_BYTES && strcmp(variable, "KOKKOS_TOOLS_LIBS") == 0;
    return is_kokkos && *path && !strchr(path, ';') ? path : NULL; /* it splits the value at semicolons */
}
