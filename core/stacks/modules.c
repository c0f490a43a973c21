#include "core/stacks/modules.h"

#include "core/files.h"
#include "core/format/store_names.h"
#include "core/stacks/remote.h"
#include "core/stacks/remote_image.h"
#include "core/stacks/symbols.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#define MOST_MODULES 4096
/* A build or a test suite runs the same programs again and again. */
#define UNUSED_LIFE_NS NS_PER_SECOND
#define ASKING_REST_NS (3 * NS_PER_MS) /* for each module, between askings whether they are deleted */
#define MOST_UNUSED 32
#define VDSO_NAME "[vdso]"

/* A mapped file that is cut short raises SIGBUS, which would end the sampling. It reads as zeroes instead. */
static void cover_missing_page(int number, siginfo_t *info, void *context)
{
    (void)context;
    size_t size = getauxval(AT_PAGESZ);
    char *page = (char *)info->si_addr - (uintptr_t)info->si_addr % size;
    if (info->si_code != BUS_ADRERR ||
        mmap(page, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED) {
        signal(number, SIG_DFL);
        raise(number);
    }
}

static void load(struct module *module)
{
    size_t count = 0;
    if (module->fd < 0 || !libdw_load())
        return;
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = cover_missing_page, .sa_flags = SA_SIGINFO}, NULL);
    module->elf = dw.elf_begin(module->fd, ELF_C_READ_MMAP, NULL);
    if (!module->elf || dw.elf_getphdrnum(module->elf, &count) != 0)
        return;
    for (size_t index = 0; index < count; index++) {
        if (!dw.gelf_getphdr(module->elf, (int)index, array_push(&module->segments)))
            module->segments.count--;
    }
    module->image = (const uint8_t *)dw.elf_rawfile(module->elf, &module->size);
    module->call_frames = dw.dwarf_getcfi_elf(module->elf);
    module->go = go_table_find(module->elf);
}

static struct module *find_or_add(struct modules *modules, uint64_t key, const char *path, bool *is_new)
{
    if (modules->by_file.count >= MOST_MODULES && !map_find(&modules->by_file, key)) {
        key = 0;
        path = "(too many modules)";
    }
    struct module **slot = map_add(&modules->by_file, key, sizeof(void *));
    *is_new = !*slot && key;
    if (!*slot) {
        *slot = memory_new(sizeof **slot);
        **slot = (struct module){.path = text_copy(path), .fd = -1};
        (*slot)->name = basename((*slot)->path);
    }
    return *slot;
}

struct module *modules_open(struct modules *modules, const char *path, const char *source, const struct stat *status)
{
    /* A program that is built again often gets the same inode. */
    uint64_t identity[] = {status->st_dev, status->st_ino, status->st_mtim.tv_sec, status->st_mtim.tv_nsec};
    uint64_t key = hash_bytes(identity, sizeof identity, hash_bytes(path, strlen(path), 0));
    bool is_new;
    struct module *module = find_or_add(modules, key, path, &is_new);
    if (is_new && S_ISREG(status->st_mode)) {
        module->fd = open(source, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        load(module);
    }
    return module;
}

struct module *modules_open_loaded(struct modules *modules, const char *path, uint64_t inode, pid_t pid, uint64_t code,
                                   uint64_t file_offset)
{
    /* A new file may have a deleted one's name and inode, but not its headers and build id. */
    uint8_t start[KIB] = {0};
    remote_read_once(pid, code - file_offset, start, sizeof start);
    uint64_t key = hash_bytes(start, sizeof start, hash_bytes(path, strlen(path), inode));
    bool is_new;
    struct module *module = find_or_add(modules, key, path, &is_new);
    if (is_new) {
        module->fd = remote_image_copy(pid, code, file_offset);
        load(module);
    }
    return module;
}

static void list_function_starts(struct module *module)
{
    for (struct symbol_walk walk = {module->elf, .table_type = SHT_SYMTAB}; libdw_next_symbol(&walk);) {
        GElf_Shdr code;
        if (GELF_ST_TYPE(walk.symbol.st_info) != STT_FUNC ||
            !dw.gelf_getshdr(dw.elf_getscn(module->elf, walk.symbol.st_shndx), &code))
            continue;
        array_each (segment, &module->segments) {
            if (segment->p_offset == code.sh_offset)
                *array_push(&module->function_starts) = segment->p_vaddr + walk.symbol.st_value;
        }
    }
}

struct module *modules_open_object(struct modules *modules, pid_t pid, struct remote_object object, uint64_t descriptor)
{
    segment_list segments = {0};
    char *bytes = remote_object_as_loaded(pid, object, &segments);
    bool is_new = false;
    struct module *module =
        bytes ? find_or_add(modules, hash_bytes(bytes, object.size, descriptor), GENERATED_CODE, &is_new) : NULL;
    if (is_new) {
        module->listed_by = descriptor;
        module->segments = segments;
        module->fd = memfd_create("object", MFD_CLOEXEC);
        file_write(module->fd, bytes, object.size);
        load(module);
        list_function_starts(module);
    } else {
        array_free(&segments);
    }
    free(bytes);
    return module;
}

struct module *modules_open_vdso(struct modules *modules)
{
    bool is_new;
    struct module *module = find_or_add(modules, 1, VDSO_NAME, &is_new);
    const Elf64_Ehdr *own = (const void *)getauxval(AT_SYSINFO_EHDR); // NOLINT(performance-no-int-to-ptr)
    if (is_new && own) {
        module->fd = memfd_create("vdso", MFD_CLOEXEC);
        file_write(module->fd, own, own->e_shoff + (size_t)own->e_shnum * own->e_shentsize);
        load(module);
    }
    return module;
}

/* Unlike fstat, this asks no file server. NFS gives a deleted file a hidden name for as long as it is open. */
static bool is_deleted(const struct module *module)
{
    char link[40], path[PATH_MAX + 16] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", module->fd);
    return module->fd >= 0 && !module->listed_by && strcmp(module->path, VDSO_NAME) != 0 &&
           readlink(link, path, sizeof path - 1) > 0 &&
           (text_ends_with(path, DELETED_ENDING) || strncmp(basename(path), ".nfs", strlen(".nfs")) == 0);
}

struct unused_module {
    uint64_t key;
    struct module *module;
};

static int compare_latest_use(const void *left, const void *right)
{
    const struct unused_module *a = left, *b = right;
    return COMPARE(b->module->used_ns, a->module->used_ns);
}

bool modules_sweep(struct modules *modules, int64_t now_ns, module_list *unused)
{
    ARRAY(struct unused_module) found = {0};
    bool keeps_deleted = false, asks = now_ns - modules->asked_ns >= ASKING_REST_NS * (int64_t)modules->by_file.count;
    modules->asked_ns = asks ? now_ns : modules->asked_ns;
    struct module **slot;
    map_each (slot, &modules->by_file) {
        struct module *module = *slot;
        bool is_used = __atomic_load_n(&module->users, __ATOMIC_ACQUIRE);
        module->used_ns = is_used || !module->used_ns ? now_ns : module->used_ns;
        if (asks && !module->deleted_ns && is_deleted(module))
            module->deleted_ns = now_ns;
        keeps_deleted |= is_used && module->deleted_ns;
        if (!is_used)
            *array_push(&found) = (struct unused_module){map_key_of(slot), module};
    }
    array_sort(&found, compare_latest_use);
    array_each (item, &found) {
        if (item->module->deleted_ns || item - found.items >= MOST_UNUSED ||
            now_ns - item->module->used_ns > UNUSED_LIFE_NS) {
            map_remove(&modules->by_file, item->key);
            *array_push(unused) = item->module;
        }
    }
    array_free(&found);
    return keeps_deleted;
}

void module_close_symbols(struct module *module)
{
    symbols_close(module->symbols);
    module->symbols = NULL;
    module->has_tried_symbols = false;
    array_free(&module->calls);
    map_free(&module->places);
}

void module_free(struct module *module)
{
    if (module->call_frames)
        dw.dwarf_cfi_end(module->call_frames);
    if (module->elf)
        dw.elf_end(module->elf);
    if (module->fd >= 0)
        close(module->fd);
    module_close_symbols(module);
    function_table_free(&module->functions);
    array_free(&module->segments);
    array_free(&module->function_starts);
    map_free(&module->rules);
    free(module->path);
    free(module);
}

void modules_free(struct modules *modules)
{
    struct module **slot;
    map_each (slot, &modules->by_file)
        module_free(*slot);
    map_free(&modules->by_file);
}

uint64_t module_address_of(const struct module *module, uint64_t file_offset)
{
    /* A mapping starts on a page, which may be a little before its segment. */
    array_each (segment, &module->segments) {
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
            file_offset < segment->p_offset + segment->p_filesz)
            return file_offset - segment->p_offset + segment->p_vaddr;
    }
    return file_offset;
}

const uint8_t *module_bytes(const struct module *module, uint64_t address, size_t size)
{
    array_each (segment, &module->segments) {
        uint64_t along = address - segment->p_vaddr, offset = segment->p_offset + along;
        if (segment->p_type == PT_LOAD && along < segment->p_filesz && size <= segment->p_filesz - along)
            return module->image && offset < module->size && size <= module->size - offset ? module->image + offset
                                                                                           : NULL;
    }
    return NULL;
}

/* libdw searches the same index, but gives only the start of a row of rules. */
uint64_t module_function_start(const struct module *module, uint64_t address)
{
    struct {
        uint8_t version, pointer_form, count_form, table_form;
        uint32_t pointer, count;
    } header;
    struct {
        int32_t start, description;
    } item;
    uint64_t start = 0;
    array_each (listed, &module->function_starts)
        start = *listed <= address ? MAX(start, *listed) : start;
    array_each (segment, &module->segments) {
        const uint8_t *bytes = segment->p_type == PT_GNU_EH_FRAME && segment->p_filesz >= sizeof header
                                   ? module_bytes(module, segment->p_vaddr, segment->p_filesz)
                                   : NULL;
        if (!bytes)
            continue;
        memcpy(&header, bytes, sizeof header);
        if (header.count_form != DW_EH_PE_udata4 || header.table_form != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
            break;
        for (size_t low = 0, high = MIN(header.count, (segment->p_filesz - sizeof header) / sizeof item); low < high;) {
            size_t middle = (low + high) / 2;
            memcpy(&item, bytes + sizeof header + middle * sizeof item, sizeof item);
            if (segment->p_vaddr + item.start <= address) {
                start = segment->p_vaddr + item.start;
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        break;
    }
    return start;
}

struct symbols *module_open_symbols(const struct module *module)
{
    int fd = fcntl(module->fd, F_DUPFD_CLOEXEC, 0);
    return fd < 0 ? NULL : symbols_of_file(fd, module->path, module->listed_by ? OBJECT_BASE : 0);
}

bool module_find_export(struct module *module, const char *name, GElf_Sym *symbol)
{
    /* A copy from memory has no sections. libdw can do without, but is slower. */
    if (module->elf && !dw.elf_nextscn(module->elf, NULL)) {
        struct symbols *symbols = module_open_symbols(module);
        bool is_found = symbols_find(symbols, name, 0, symbol);
        symbols_close(symbols);
        return is_found;
    }
    for (struct symbol_walk walk = {module->elf, .table_type = SHT_DYNSYM}; libdw_next_symbol(&walk);) {
        *symbol = walk.symbol;
        if (strcmp(walk.name, name) == 0)
            return true;
    }
    return false;
}
