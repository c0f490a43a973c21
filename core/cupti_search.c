#include "core/cupti_search.h"

#include "core/cupti_trial.h"
#include "core/loaded.h"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OLDEST_MAJOR 12
#define NEWEST_MAJOR 13
#define FIRST_VERSION_OF_12 18
#define FIRST_VERSION_OF_14 140000
#define FIRST_DRIVER_FOR_12 525
#define FIRST_DRIVER_FOR_13 580

struct search {
    struct cupti_library *library;
    int newest, oldest; /* the CUDA majors that will do */
};

static bool open_file(struct cupti_library *library, const char *path)
{
    library->handle = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    if (!library->handle) {
        const char *error = dlerror();
        if (strchr(path, '/'))
            snprintf(library->cause, sizeof library->cause, "CUPTI cannot be loaded (%s)", error);
        return false;
    }
    struct link_map *object;
    bool is_named = dlinfo(library->handle, RTLD_DI_LINKMAP, (void *)&object) == 0;
    snprintf(library->path, sizeof library->path, "%s", is_named ? object->l_name : path);
    return true;
}

/* The folder is the first `length` bytes of `root`, followed by `below`. */
static bool try_folder(const struct search *search, const char *root, size_t length, const char *below)
{
    for (int major = search->newest; major >= search->oldest; major--) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s%s/libcupti.so.%d", (int)length, root, below, major);
        if (access(path, F_OK) == 0 && open_file(search->library, path))
            return true;
    }
    return false;
}

static bool try_wheels(const struct search *search, const char *packages, size_t length)
{
    return try_folder(search, packages, length, "/nvidia/cu13/lib") ||
           try_folder(search, packages, length, "/nvidia/cuda_cupti/lib");
}

static bool try_beside_cudart(const struct search *search)
{
    static const char *const places[] = {"", "/../../cuda_cupti/lib", "/../extras/CUPTI/lib64",
                                         "/../../../extras/CUPTI/lib64"};
    char cudart[PATH_MAX];
    for (unsigned index = 0; loaded_object_find("*/libcudart[.-]*", index, cudart); index++) {
        for (size_t place = 0; place < COUNT_OF(places); place++) {
            if (try_folder(search, cudart, strrchr(cudart, '/') - cudart, places[place]))
                return true;
        }
    }
    return false;
}

/* A loaded extension module shows where this Python keeps its packages. */
static bool try_wheels_in_use(const struct search *search)
{
    static const char ending[] = "-packages";
    char module[PATH_MAX];
    for (unsigned index = 0; loaded_object_find("*-packages/*", index, module); index++) {
        if (try_wheels(search, module, strstr(module, "-packages/") - module + strlen(ending)))
            return true;
    }
    return false;
}

static bool try_library_path(const struct search *search)
{
    for (const char *next = secure_getenv("LD_LIBRARY_PATH"); next && *next; next += *next == ':') {
        size_t length = strcspn(next, ":");
        if (length && try_folder(search, next, length, ""))
            return true;
        next += length;
    }
    return false;
}

static bool try_wheels_under(const struct search *search, const char *prefix, const char *below)
{
    if (!prefix || !*prefix)
        return false;
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s%s/lib/python3*/*-packages", prefix, below);
    glob_t folders = {0};
    bool found = false;
    glob(pattern, 0, NULL, &folders);
    for (size_t index = 0; index < folders.gl_pathc && !found; index++)
        found = try_wheels(search, folders.gl_pathv[index], strlen(folders.gl_pathv[index]));
    globfree(&folders);
    return found;
}

static bool try_environment(const struct search *search, const char *variable)
{
    const char *prefix = secure_getenv(variable);
    return prefix && (try_wheels_under(search, prefix, "") || try_folder(search, prefix, strlen(prefix), "/lib"));
}

static bool try_toolkit(const struct search *search)
{
    const char *toolkit = secure_getenv("CUDA_HOME");
    if (!toolkit || !*toolkit)
        toolkit = "/usr/local/cuda";
    return try_folder(search, toolkit, strlen(toolkit), "/lib64") ||
           try_folder(search, toolkit, strlen(toolkit), "/extras/CUPTI/lib64");
}

static bool try_loader(const struct search *search)
{
    for (int major = search->newest; major >= search->oldest; major--) {
        char soname[32];
        snprintf(soname, sizeof soname, "libcupti.so.%d", major);
        if (open_file(search->library, soname))
            return true;
    }
    return false;
}

static bool try_everywhere(struct cupti_library *library, int newest, int oldest)
{
    const struct search *search = &(struct search){library, newest, oldest};
    return try_beside_cudart(search) || try_wheels_in_use(search) || try_library_path(search) ||
           try_environment(search, "VIRTUAL_ENV") || try_environment(search, "CONDA_PREFIX") || try_toolkit(search) ||
           try_loader(search) || try_wheels_under(search, secure_getenv("HOME"), "/.local") ||
           try_wheels_under(search, "/usr/local", "");
}

/* The number after ".so." in the file name of a loaded library; 0 if there is none. */
static long loaded_release(const char *pattern)
{
    char path[PATH_MAX], file[PATH_MAX];
    const char *ending = loaded_object_find(pattern, 0, path) && realpath(path, file) ? strrchr(file, '/') : NULL;
    ending = ending ? strstr(ending, ".so.") : NULL;
    return ending ? strtol(ending + strlen(".so."), NULL, 10) : 0;
}

/* The CUDA major that suits this process, or 0. The driver cannot be asked, since it may be starting just now. */
static int fitting_major(void)
{
    long driver = loaded_release("*/libcuda.so*"), runtime = loaded_release("*/libcudart[.-]*");
    if (driver > 1 && driver < FIRST_DRIVER_FOR_13)
        return OLDEST_MAJOR;
    return runtime >= OLDEST_MAJOR && runtime <= NEWEST_MAJOR ? (int)runtime : 0;
}

static bool find(struct cupti_library *library, int major)
{
    char loaded[PATH_MAX];
    if (loaded_object_find("*/libcupti[.-]*", 0, loaded)) /* a process can have only one */
        return open_file(library, loaded);
    return (major && try_everywhere(library, major, major)) || try_everywhere(library, NEWEST_MAJOR, OLDEST_MAJOR);
}

/* What the names of the files say: only a driver of a known release that suits the library leaves no doubt. */
static bool surely_fits_driver(const struct cupti_library *library)
{
    long driver = loaded_release("*/libcuda.so*");
    return driver >= (strstr(library->path, ".so.12") ? FIRST_DRIVER_FOR_12 : FIRST_DRIVER_FOR_13);
}

static void ask_version(void *function)
{
    ((int (*)(uint32_t *))function)(&(uint32_t){0});
}

static bool check_version(struct cupti_library *library)
{
    int (*get_version)(uint32_t *) = dlsym(library->handle, "cuptiGetVersion");
    if (!get_version) {
        dlerror();
        snprintf(library->cause, sizeof library->cause, "%s is not CUPTI", library->path);
        return false;
    }
    if (!surely_fits_driver(library) && trial_run(ask_version, (void *)get_version) == TRIAL_CRASHED) {
        snprintf(library->cause, sizeof library->cause, "%s crashes, as it does without a driver that suits it",
                 library->path);
        return false;
    }
    int error = get_version(&library->version); /* the newest releases need the driver even for this */
    if (error) {
        snprintf(library->cause, sizeof library->cause, "%s finds no driver that it can use (error %d)", library->path,
                 error);
        return false;
    }
    if (library->version >= FIRST_VERSION_OF_12 && library->version < FIRST_VERSION_OF_14)
        return true;
    snprintf(library->cause, sizeof library->cause, "%s has CUPTI version %u, which is not of CUDA 12 or 13",
             library->path, library->version);
    return false;
}

bool cupti_library_open(const char *chosen_path, struct cupti_library *library)
{
    int major = fitting_major();
    *library = (struct cupti_library){.cause = "CUPTI was not found"};
    snprintf(library->remedy, sizeof library->remedy,
             "install it with `pip install %s`, or set ZPROF_CUPTI to the path of libcupti.so.%d",
             major == OLDEST_MAJOR ? "nvidia-cuda-cupti-cu12" : "nvidia-cuda-cupti", major ? major : NEWEST_MAJOR);
    return (chosen_path ? open_file(library, chosen_path) : find(library, major)) && check_version(library);
}

static bool open_nvperf_beside(const char *file)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s" NVPERF_LIBRARY, (int)(basename(file) - file), file);
    return dlopen(path, RTLD_LAZY | RTLD_LOCAL);
}

/* A link to CUPTI may lie in a folder with another release's files, so its target comes first. */
bool cupti_library_open_nvperf(const struct cupti_library *library)
{
    char target[PATH_MAX];
    bool is_open = (realpath(library->path, target) && open_nvperf_beside(target)) ||
                   open_nvperf_beside(library->path) || open_nvperf_beside("");
    dlerror();
    return is_open;
}
