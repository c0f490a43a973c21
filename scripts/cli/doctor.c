/* zprof doctor: what would be traced on this machine. It loads the driver and CUPTI, but starts neither. */
#include "core/clock.h"
#include "core/containers.h"
#include "core/cupti_search.h"
#include "core/files.h"
#include "core/format.h"
#include "core/injection.h"
#include "core/log.h"
#include "core/run.h"
#include "core/sample/nvml.h"
#include "core/sample/sampler.h"
#include "core/settings.h"
#include "preload/include/zprof.h"
#include "scripts/cli/command.h"
#include "scripts/cli/library.h"
#include "sinks/output.h"

#include <dlfcn.h>
#include <errno.h>
#include <glob.h>
#include <libgen.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#define FIRST_SUPPORTED_DRIVER 12000
#define FIRST_DRIVER_OF_13 13000
#define FIRST_CUPTI_OF_13 130000
#define LITTLE_ROOM_BYTES (256 * MIB)

static const char help[] =
    "usage: zprof doctor\n"
    "\n"
    "Says what would be traced here, with the remedy for each fault. It reads the same variables as a run, and never\n"
    "starts CUDA. The status is 1 if nothing could be recorded, and otherwise 0.\n";

enum verdict { FINE, LIMITED, BROKEN };

static enum verdict worst;

/* Goes on in the column of the finding. */
#define REMEDY "\n                -> "

PRINTF_LIKE(3) static void say(enum verdict verdict, const char *subject, const char *format, ...)
{
    static const char *const words[] = {[FINE] = "ok", [LIMITED] = "warn", [BROKEN] = "FAIL"};
    va_list arguments;
    va_start(arguments, format);
    char line[3 * PATH_MAX];
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    char *remedy = strstr(format, REMEDY) ? strstr(line, REMEDY) : NULL;
    if (remedy)
        *remedy = '\0';
    printf("%-5s %-9s %s", words[verdict], subject, text_disarm(line));
    printf("%s%s\n", remedy ? REMEDY : "", remedy ? text_disarm(remedy + strlen(REMEDY)) : "");
    worst = MAX(worst, verdict);
}

static void check_library(void)
{
    char *fault = NULL, *path = library_find(&fault);
    if (!path)
        say(BROKEN, "library", "%s", fault);
    else if (strchr(path, ':'))
        say(BROKEN, "library", "%s has a colon, which LD_PRELOAD cannot hold" REMEDY "move it", path);
    else
        say(FINE, "library", "%s", path);
    free(fault);
    free(path);
}

static bool check_variable(enum setting setting, const char *variable)
{
    const char *text = variable ? getenv(variable) : NULL;
    int64_t number;
    if (!text || !text[strspn(text, " \t\r\n")])
        return false;
    if (setting_parse(setting, text, &number))
        say(FINE, "setting", "%s=%s", variable, text);
    else
        say(LIMITED, "setting", "%s=%s would be ignored" REMEDY "set it to %s", variable, text,
            setting_definitions[setting].expected);
    return true;
}

static void check_settings(void)
{
    bool any_is_set = false;
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        any_is_set |= check_variable(setting, setting_definitions[setting].variable);
        any_is_set |= check_variable(setting, setting_definitions[setting].ovphysx_variable);
    }
    if (!any_is_set)
        say(FINE, "setting", "none is set: use zprof run, or set OVPHYSX_PROFILER=trace beside LD_PRELOAD");
}

static void check_clock(void)
{
    char source[32];
    file_read_text("/sys/devices/system/clocksource/clocksource0/current_clocksource", source, sizeof source);
    source[strcspn(source, "\n")] = '\0';
    if (clock_uses_counter)
        say(FINE, "clock", "the cycle counter (%s)", source);
    else
        say(LIMITED, "clock",
            "clock_gettime, which makes zones dearer, since the kernel keeps time by %s" REMEDY
            "if the cycle counter is stable here, make it the kernel's clock source (clocksource=tsc)",
            *source ? source : "an unknown source");
}

/* The driver's CUDA version, such as 13000; 0 if there is no driver. Asking for it needs no cuInit. */
static int check_driver(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (!driver) {
        say(LIMITED, "driver",
            "none: %s" REMEDY "for GPU data, install NVIDIA's driver, or start the container with --gpus all",
            dlerror());
        return 0;
    }
    int (*get_version)(int *) = dlsym(driver, "cuDriverGetVersion");
    int version = 0;
    if (!get_version || get_version(&version) != 0)
        say(LIMITED, "driver",
            "libcuda.so.1 gives no version, as the toolkit's stub does" REMEDY "take stubs/ out of LD_LIBRARY_PATH");
    else if (version < FIRST_SUPPORTED_DRIVER)
        say(LIMITED, "driver", "for CUDA %d.%d, too old for CUPTI 12" REMEDY "update it to release 525 or later",
            version / 1000, version % 1000 / 10);
    else
        say(FINE, "driver", "for CUDA %d.%d", version / 1000, version % 1000 / 10);

    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible && (!*visible || *visible == '-'))
        say(LIMITED, "driver", "CUDA_VISIBLE_DEVICES=%s hides every GPU" REMEDY "unset it", visible);
    if (access("/dev/nvidiactl", F_OK) == 0 && access("/dev/nvidiactl", R_OK | W_OK) != 0)
        say(LIMITED, "driver", "this user cannot open /dev/nvidiactl" REMEDY "join the group that owns it");
    return version;
}

/* NULL unless it is of use. */
static const struct cupti_library *check_cupti(int driver_version)
{
    static struct cupti_library cupti;
    int64_t choice = setting_number(SETTING_CUPTI);
    if (choice == CUPTI_CHOICE_OFF)
        say(LIMITED, "CUPTI", "switched off by ZPROF_CUPTI" REMEDY "unset it to get the GPU's own times");
    else if (!cupti_library_open(choice == CUPTI_CHOICE_PATH ? setting_text(SETTING_CUPTI) : NULL, &cupti))
        say(LIMITED, "CUPTI", "%s, though a program may bring its own, as PyTorch does" REMEDY "%s", cupti.cause,
            cupti.remedy);
    else if (driver_version && driver_version < FIRST_DRIVER_OF_13 && cupti.version >= FIRST_CUPTI_OF_13)
        say(LIMITED, "CUPTI", "%s is newer than the driver" REMEDY "%s", cupti.path, cupti.remedy);
    else {
        say(FINE, "CUPTI", "%s (version %u)", cupti.path, cupti.version);
        return &cupti;
    }
    return NULL;
}

static void list_counters(const char *group, counter_set keys)
{
    printf("%16s%s:\n", "", group);
    for (enum counter_key key = 0; key < COUNTER_KEYS; key++) {
        const struct counter_definition *counter = &counter_definitions[key];
        if (keys & COUNTER_BIT(key))
            printf("%18s%-19s %-5s %s\n", "", counter->key, counter->unit, counter->meaning);
    }
}

static bool may_read_hardware_counters(void)
{
    char text[8192];
    file_read_text("/proc/driver/nvidia/params", text, sizeof text);
    if (!strstr(text, "RmProfilingAdminOnly: 1"))
        return true;
    file_read_text("/proc/self/status", text, sizeof text);
    const char *effective = strstr(text, "CapEff:");
    return effective && strtoull(effective + strlen("CapEff:"), NULL, 16) >> CAP_SYS_ADMIN & 1;
}

static void check_counters(bool has_gpu_activity, const struct cupti_library *cupti)
{
    if (!has_gpu_activity)
        say(LIMITED, "counters", "none without a driver and CUPTI" REMEDY "see to those first");
    else if (!dlopen(NVML_LIBRARY, RTLD_LAZY | RTLD_LOCAL))
        say(LIMITED, "counters", "no device counters: " NVML_LIBRARY " was not found" REMEDY NVML_REMEDY);
    else
        say(FINE, "counters", "device counters, through NVML");
    if (has_gpu_activity && !dlsym(cupti->handle, "cuptiPmSamplingEnable"))
        say(LIMITED, "counters", "no hardware counters: this CUPTI has no PM sampling" REMEDY COUNTERS_CUPTI_REMEDY);
    else if (has_gpu_activity && !cupti_library_open_nvperf(cupti))
        say(LIMITED, "counters", "no hardware counters: " NVPERF_LIBRARY " was not found" REMEDY NVPERF_REMEDY);
    else if (has_gpu_activity && !may_read_hardware_counters())
        say(LIMITED, "counters", "no hardware counters: this user may not read them" REMEDY COUNTERS_PERMISSION_REMEDY);
    else if (has_gpu_activity)
        say(FINE, "counters", "hardware counters, through CUPTI, as far as the GPU has them");
    list_counters("ZPROF_COUNTERS=device", COUNTERS_OF_DEVICE);
    list_counters("ZPROF_COUNTERS=hardware adds", COUNTERS_OF_HARDWARE);
}

static void check_sampling(void)
{
    char *line;
    bool works = sampler_describe_machine(&line);
    say(works ? FINE : LIMITED, "sampling", "%s", line);
    free(line);
}

static void check_rivals(const char *nvtx_rival, const char *cuda_rival)
{
    if (nvtx_rival)
        say(LIMITED, "rivals", "NVTX ranges go to %s" REMEDY "unset " NVTX_INJECTION_VARIABLE " to record them",
            nvtx_rival);
    if (cuda_rival)
        say(LIMITED, "rivals",
            "the driver loads %s, and CUPTI serves one tool only" REMEDY "unset " CUDA_INJECTION_VARIABLE
            ", or feed that tool with ZPROF_BACKEND=nvtx",
            cuda_rival);
    if (!nvtx_rival && !cuda_rival)
        say(FINE, "rivals", "no other tool has NVTX or CUPTI");
}

static void check_leftovers(const char *folder)
{
    char *pattern = text_format("%s/*" RECORDING_ENDING, folder), quoted[PATH_MAX];
    glob_t found = {0};
    if (glob(pattern, GLOB_ONLYDIR, NULL, &found) == 0)
        say(FINE, "output", "%zu recording%s there; for a trace: zprof export %s -o trace.json", found.gl_pathc,
            found.gl_pathc == 1 ? " lies" : "s lie", shell_quote(quoted, sizeof quoted, found.gl_pathv[0]));
    globfree(&found);
    free(pattern);
}

static void check_output(const struct run *run, enum setting setting)
{
    const char *variable = setting_definitions[setting].variable;
    char path[PATH_MAX];
    struct statfs disk = {0};
    bool fits = run_expand_path(run, setting_text(setting), run_find_rank(), false, path);
    int error = fits ? output_check_target(path) : -ENAMETOOLONG;
    char *copy = text_copy(path);
    const char *folder = dirname(copy);
    if (!error && (access(folder, W_OK | X_OK) != 0 || statfs(folder, &disk) != 0))
        error = -errno;
    double free_bytes = (double)disk.f_bavail * (double)disk.f_bsize;
    if (error)
        say(BROKEN, "output", "cannot write %s: %s" REMEDY "set %s to a writable path", path, output_error_text(error),
            variable);
    else if (free_bytes < LITTLE_ROOM_BYTES)
        say(LIMITED, "output", "%s has only %.0f MiB free" REMEDY "set %s to a path elsewhere, or set ZPROF_MAX_SIZE",
            folder, free_bytes / MIB, variable);
    else if (disk.f_type == NFS_SUPER_MAGIC)
        say(LIMITED, "output", "%s is on NFS, where recording may stall" REMEDY "set %s to a local path", folder,
            variable);
    else
        say(FINE, "output", "%s is writable, with %.1f GiB free", folder, free_bytes / MIB / KIB);
    if (!error && setting == SETTING_OUTPUT)
        check_leftovers(folder);
    free(copy);
}

static void conclude(bool has_nvtx, bool has_gpu_activity)
{
    if (worst == BROKEN) {
        puts("\nNothing would be recorded until what failed is fixed.");
        return;
    }
    printf("\nzprof would record: its own zones%s; %s.\n", has_nvtx ? "; NVTX ranges" : "",
           has_gpu_activity ? "CUDA calls; kernels, copies and memory on the GPU"
                            : "CUDA calls through a shared libcudart. It would record nothing on the GPU");
}

int doctor_main(int count, char **arguments)
{
    static const struct option flags[] = {{"help", no_argument, NULL, 'h'}, {0}};
    int flag = flag_next(count, arguments, ":h", flags);
    if (flag == 'h')
        fputs(help, stdout);
    if (flag != -1)
        return flag == 'h' ? 0 : EXIT_BAD_INPUT;
    if (optind < count)
        return usage_error("unexpected argument %s", arguments[optind]);

    struct run run;
    char mark[RUN_MARK_MAX];
    settings_load_environment(false);
    run_join(&run);
    run_format_mark(&run, mark); /* for the time in the default name */

    puts("zprof " ZPROF_VERSION "\n");
    check_library();
    check_settings();
    check_clock();
    check_sampling();
    int driver_version = check_driver();
    const struct cupti_library *cupti = check_cupti(driver_version);
    const char *nvtx_rival = injection_rival(NVTX_INJECTION_VARIABLE, ""),
               *cuda_rival = injection_rival(CUDA_INJECTION_VARIABLE, "");
    check_rivals(nvtx_rival, cuda_rival);
    check_output(&run, SETTING_OUTPUT);
    if (setting_is_set(SETTING_REPORT))
        check_output(&run, SETTING_REPORT);
    bool has_gpu_activity = driver_version >= FIRST_SUPPORTED_DRIVER && cupti && !cuda_rival;
    check_counters(has_gpu_activity, cupti);
    conclude(!nvtx_rival, has_gpu_activity);
    return worst == BROKEN;
}
