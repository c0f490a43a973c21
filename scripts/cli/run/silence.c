/* Why a program recorded nothing. */
#include "core/containers.h"
#include "core/files.h"
#include "core/log.h"
#include "core/settings.h"
#include "scripts/cli/run/program.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* Opens the file that execvp would run; negative if there is none to read. */
static int open_program(const char *name)
{
    if (strchr(name, '/'))
        return open(name, O_RDONLY | O_CLOEXEC);
    const char *search_path = getenv("PATH");
    char *folders = text_copy(search_path ? search_path : "/bin:/usr/bin"), *rest = folders;
    int fd = -1;
    for (const char *folder; fd < 0 && (folder = strsep(&rest, ":"));) {
        char *path = text_format("%s/%s", *folder ? folder : ".", name);
        if (access(path, X_OK) == 0)
            fd = open(path, O_RDONLY | O_CLOEXEC);
        free(path);
    }
    free(folders);
    return fd;
}

static bool names_a_loader(int fd, const Elf64_Ehdr *header)
{
    for (unsigned index = 0; index < header->e_phnum; index++) {
        Elf64_Phdr segment = {0};
        file_read_at(fd, &segment, sizeof segment, header->e_phoff + (uint64_t)index * header->e_phentsize);
        if (segment.p_type == PT_INTERP)
            return true;
    }
    return false;
}

/* NULL if nothing in the file keeps the library out. */
static const char *obstacle_to_preloading(int fd)
{
    Elf64_Ehdr header;
    struct stat status;
    if (file_read_at(fd, &header, sizeof header, 0) != sizeof header || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return NULL;
    if (header.e_ident[EI_CLASS] != ELFCLASS64)
        return "is a 32-bit program, and the library is for 64-bit ones";
    if (!names_a_loader(fd, &header))
        return "is linked statically, so no library can be preloaded into it; link it without -static";
    if (fstat(fd, &status) == 0 && ((status.st_mode & S_ISUID && status.st_uid != getuid()) ||
                                    (status.st_mode & S_ISGID && status.st_gid != getgid())))
        return "changes its user or group, so the loader ignores LD_PRELOAD; put zprof run after it in the command";
    return NULL;
}

void program_explain_silence(const char *name)
{
    int fd = open_program(name);
    const char *obstacle = fd < 0 ? NULL : obstacle_to_preloading(fd);
    if (fd >= 0)
        close(fd);
    if (obstacle)
        log_warn("nothing was recorded: %s %s", name, obstacle);
    else if (setting_number(SETTING_CAPTURE) == CAPTURE_API)
        log_warn("nothing was recorded: --capture is api, and no event came after a call of zprof_start or "
                 "cudaProfilerStart");
    else if (setting_is_set(SETTING_DELAY) || setting_is_set(SETTING_DURATION))
        log_warn("nothing was recorded: no event fell inside the capture window (--delay, --duration)");
    else
        log_warn(
            "nothing was recorded: %s made no NVTX, CUDA or zprof calls that could be seen. Its annotations may be "
            "switched off, or it may clear its children's environment; zprof doctor checks this machine",
            name);
}
