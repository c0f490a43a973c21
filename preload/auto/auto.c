#include "preload/auto/auto.h"

#include "core/auto.h"
#include "core/host_guard.h"
#include "core/log.h"
#include "core/settings.h"
#include "core/write/names.h"
#include "preload/auto/sources.h"

#include <dlfcn.h>
#include <string.h>

static unsigned awaited, started; /* AUTO_ bits */
static bool is_forked;

static bool take_if_torch(const struct exports *object, void *found)
{
    const char *source = auto_source_of(object->path);
    *(struct exports *)found = *object;
    return source && strcmp(source, "torch") == 0;
}

static bool find_library(unsigned source, struct exports *library)
{
    if (source == AUTO_TORCH)
        return exports_visit(take_if_torch, library);
    return exports_with(source == AUTO_MPI ? "PMPI_Comm_size" : "PyImport_Inittab", library);
}

static void look_for(unsigned source)
{
    if (!(__atomic_load_n(&awaited, __ATOMIC_RELAXED) & source))
        return;
    GUARD_HOST();
    struct exports library;
    Dl_info unused;
    /* dladdr() waits for a dlopen() on another thread, which may not have relocated the library yet. */
    if (!find_library(source, &library) || !dladdr(library.symbols, &unused) ||
        __atomic_fetch_or(&started, source, __ATOMIC_RELAXED) & source)
        return;
    __atomic_fetch_and(&awaited, ~source, __ATOMIC_RELAXED);
    if (source == AUTO_TORCH)
        torch_start(&library);
    else if (source == AUTO_MPI)
        mpi_start(&library);
    else
        collector_start(&library);
}

void auto_start(void)
{
    __atomic_store_n(&awaited, setting_number(SETTING_AUTO) & ~started, __ATOMIC_RELAXED);
    look_for(AUTO_TORCH);
    look_for(AUTO_MPI);
    look_for(AUTO_GC);
}

void auto_notice_getenv(const char *variable)
{
    if (!__atomic_load_n(&awaited, __ATOMIC_RELAXED))
        return;
    if (strstr(variable, "TORCH"))
        look_for(AUTO_TORCH);
    if (strstr(variable, "MPI"))
        look_for(AUTO_MPI);
    if (strstr(variable, "PYTHON"))
        look_for(AUTO_GC);
}

static bool is_unused(unsigned source)
{
    struct exports library;
    if (started & source || !find_library(source, &library))
        return false;
    if (!(awaited & source))
        return true;
    log_warn("ZPROF_AUTO gave no zones from %s, which was loaded unseen; start the program with `zprof run`",
             library.path);
    return false;
}

void auto_finish(void)
{
    if (is_forked) /* the loader's lock may be held by a thread that is no longer there */
        return;
    bool torch = is_unused(AUTO_TORCH), mpi = is_unused(AUTO_MPI);
    if (torch || mpi)
        fact_set(FACT_RUN, RUN_AUTO_UNUSED, !mpi ? "torch" : torch ? "torch,mpi" : "mpi");
}

void auto_after_fork(void)
{
    is_forked = true;
}
