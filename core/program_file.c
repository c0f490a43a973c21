#include "core/program_file.h"

#include "core/files.h"
#include "core/loaded.h"

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SCRIPT_LINE_MAX 256
#define MOST_SCRIPTS 4 /* in a chain, as in the kernel */

static dev_t own_loader_device;
static ino_t own_loader_inode;

int program_file_open(const char *name, bool searches)
{
    if (!searches || strchr(name, '/'))
        return open(name, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    const char *folder = secure_getenv("PATH");
    for (folder = folder ? folder : "/bin:/usr/bin";; folder++) {
        char path[PATH_MAX];
        struct stat status;
        int length = (int)strcspn(folder, ":");
        snprintf(path, sizeof path, "%.*s%s%s", length, folder, length ? "/" : "", name);
        if (access(path, X_OK) == 0 && stat(path, &status) == 0 && S_ISREG(status.st_mode))
            return open(path, O_RDONLY | O_CLOEXEC);
        folder += length;
        if (!*folder)
            return -1;
    }
}

static enum program_kind find_loader(int fd, const Elf64_Ehdr *header, char loader[LOADER_PATH_MAX])
{
    for (unsigned index = 0; index < header->e_phnum; index++) {
        Elf64_Phdr segment = {0};
        file_read_at(fd, &segment, sizeof segment, header->e_phoff + (uint64_t)index * header->e_phentsize);
        if (segment.p_type == PT_INTERP) {
            loader[file_read_at(fd, loader, MIN(segment.p_filesz, LOADER_PATH_MAX - 1), segment.p_offset)] = '\0';
            return PROGRAM_DYNAMIC;
        }
    }
    return PROGRAM_STATIC;
}

// NOLINTNEXTLINE(misc-no-recursion)
static enum program_kind inspect(int fd, char loader[LOADER_PATH_MAX], int scripts_left)
{
    union {
        Elf64_Ehdr elf;
        char line[SCRIPT_LINE_MAX + 1];
    } start = {.line = ""};
    file_read_at(fd, start.line, SCRIPT_LINE_MAX, 0);
    if (memcmp(start.elf.e_ident, ELFMAG, SELFMAG) == 0)
        return start.elf.e_ident[EI_CLASS] == ELFCLASS64 ? find_loader(fd, &start.elf, loader) : PROGRAM_32_BIT;
    if (strncmp(start.line, "#!", 2) != 0 || !scripts_left)
        return PROGRAM_UNKNOWN;
    char *path = start.line + 2 + strspn(start.line + 2, " \t");
    path[strcspn(path, " \t\n")] = '\0';
    int interpreter = program_file_open(path, false);
    if (interpreter < 0)
        return PROGRAM_UNKNOWN;
    enum program_kind kind = inspect(interpreter, loader, scripts_left - 1);
    close(interpreter);
    return kind;
}

enum program_kind program_file_inspect(int fd, char loader[LOADER_PATH_MAX])
{
    return fd < 0 ? PROGRAM_UNKNOWN : inspect(fd, loader, MOST_SCRIPTS);
}

void program_file_init(void)
{
    const char *path = loader_path();
    struct stat status;
    if (path && stat(path, &status) == 0) {
        own_loader_device = status.st_dev;
        own_loader_inode = status.st_ino;
    }
}

bool program_file_has_other_loader(int fd, char loader[LOADER_PATH_MAX])
{
    struct stat status;
    return program_file_inspect(fd, loader) == PROGRAM_DYNAMIC && stat(loader, &status) == 0 &&
           (status.st_dev != own_loader_device || status.st_ino != own_loader_inode);
}
