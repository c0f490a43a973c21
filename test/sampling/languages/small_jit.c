/* Loads an object file as LLVM's compilers do, lists it for debuggers, and runs its first function. */
#include <elf.h>
#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static struct entry {
    struct entry *next, *previous;
    char *object;
    size_t size;
} entry;

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
static volatile struct {
    int version, action;
    struct entry *relevant, *first;
} __jit_debug_descriptor = {.version = 1};

int main(int count, char **arguments)
{
    static _Alignas(16) char object[1 << 16];
    entry = (struct entry){.object = object, .size = read(open(arguments[count - 1], O_RDONLY), object, sizeof object)};
    char *code = mmap(NULL, sizeof object, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    Elf64_Shdr *text = (Elf64_Shdr *)(object + ((Elf64_Ehdr *)object)->e_shoff);
    while (!(text->sh_flags & SHF_EXECINSTR))
        text++;
    text->sh_addr = (size_t)memcpy(code, object + text->sh_offset, text->sh_size);
    __jit_debug_descriptor.first = &entry;
    while (clock() < CLOCKS_PER_SEC / 2)
        ((void (*)(void))code)();
}
