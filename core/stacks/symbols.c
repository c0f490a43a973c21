#include "core/stacks/symbols.h"

#include "core/stacks/debug_info.h"
#include "core/stacks/go_table.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

struct symbol {
    uint64_t start;
    const char *name;
    uint32_t size;
    bool is_local;
};

struct symbols {
    Dwfl *session;
    struct debug_info dwarf;
    struct go_table go;
    ARRAY(struct symbol) functions; /* by start; libdw would search its whole table for each address */
    struct map imports;             /* their names, by their slots */
    bool has_listed, has_imports;
};

/* Paths come from recordings, and opening a FIFO or a device could hang. */
static int open_regular_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
}

static uint32_t crc_of_file(int fd)
{
    unsigned char chunk[4 * KIB];
    uint32_t crc = 0;
    ssize_t size;
    for (off_t offset = 0; (size = pread(fd, chunk, sizeof chunk, offset)) > 0; offset += size)
        crc = crc32(crc, chunk, size);
    return crc;
}

/* In /usr/lib/debug by build id, or beside the module by its debug link. libdw's own dwfl_standard_find_debuginfo()
 * would go on to ask the servers in DEBUGINFOD_URLS. */
static int find_debug_file(Dwfl_Module *module, void **user_data, const char *name, Dwarf_Addr base, const char *path,
                           const char *link, GElf_Word link_crc, char **found_path)
{
    int fd = dw.dwfl_build_id_find_debuginfo(module, user_data, name, base, path, link, link_crc, found_path);
    if (fd >= 0 || !link || !path)
        return fd;
    char *beside = text_format("%.*s%s", (int)(basename(path) - path), path, link);
    fd = open_regular_file(beside);
    if (fd >= 0 && crc_of_file(fd) == link_crc) {
        *found_path = beside;
        return fd;
    }
    if (fd >= 0)
        close(fd);
    free(beside);
    return -1;
}

static bool has_build_id(Dwfl_Module *module, const struct module_entry *recorded)
{
    const unsigned char *bytes;
    GElf_Addr address;
    int size = dw.dwfl_module_build_id(module, &bytes, &address);
    size_t kept = size > 0 ? MIN((size_t)size, sizeof recorded->build_id) : 0;
    return kept == recorded->build_id_size && (!kept || memcmp(bytes, recorded->build_id, kept) == 0);
}

/* Among the names of one address, the least is the best known. Only those are read, since a large table of names would
 * otherwise be paged in whole. */
static size_t rank_of(const struct symbol *symbol)
{
    return (2 * strspn(symbol->name, "_") + symbol->is_local) * NAME_MAX_BYTES +
           strnlen(symbol->name, NAME_MAX_BYTES - 1);
}

static int compare_symbols(const void *left, const void *right)
{
    const struct symbol *a = left, *b = right;
    return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(rank_of(b), rank_of(a));
}

static void list_functions(struct symbols *symbols)
{
    int count = dw.dwfl_module_getsymtab(symbols->dwarf.module);
    for (int index = 1; index < count; index++) {
        GElf_Sym symbol;
        GElf_Addr start;
        const char *name = dw.dwfl_module_getsym_info(symbols->dwarf.module, index, &symbol, &start, NULL, NULL, NULL);
        int type = name ? GELF_ST_TYPE(symbol.st_info) : STT_OBJECT;
        if ((type != STT_FUNC && type != STT_NOTYPE) || !symbol.st_size || symbol.st_shndx == SHN_UNDEF)
            continue;
        bool is_local = GELF_ST_BIND(symbol.st_info) == STB_LOCAL;
        *array_push(&symbols->functions) = (struct symbol){start, name, MIN(symbol.st_size, UINT32_MAX), is_local};
    }
    array_sort(&symbols->functions, compare_symbols);
    symbols->has_listed = true;
}

struct symbols *symbols_of_file(int fd, const char *path, uint64_t base)
{
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = find_debug_file};
    if (!libdw_load()) {
        close(fd);
        return NULL;
    }
    struct symbols *symbols = memory_new(sizeof *symbols);
    symbols->session = memory_checked(dw.dwfl_begin(&callbacks));
    /* At base 0, an offset is an address. On success the descriptor is libdw's. */
    symbols->dwarf.module = dw.dwfl_report_elf(symbols->session, path, path, fd, base, true);
    dw.dwfl_report_end(symbols->session, NULL, NULL);
    if (symbols->dwarf.module) {
        Dwarf_Addr bias;
        symbols->go = go_table_find(dw.dwfl_module_getelf(symbols->dwarf.module, &bias));
        return symbols;
    }
    close(fd);
    symbols_close(symbols);
    return NULL;
}

struct symbols *symbols_open(const char *path, const struct module_entry *recorded)
{
    int fd = open_regular_file(path);
    struct symbols *symbols = fd < 0 ? NULL : symbols_of_file(fd, path, 0);
    if (!symbols || has_build_id(symbols->dwarf.module, recorded))
        return symbols;
    symbols_close(symbols);
    return NULL;
}

void symbols_close(struct symbols *symbols)
{
    if (symbols) {
        debug_info_free(&symbols->dwarf);
        dw.dwfl_end(symbols->session);
        array_free(&symbols->functions);
        map_free(&symbols->imports);
    }
    free(symbols);
}

const char *symbols_function_at(struct symbols *symbols, uint64_t offset)
{
    if (!symbols->has_listed)
        list_functions(symbols);
    size_t low = 0, high = symbols->functions.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (symbols->functions.items[middle].start <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    /* In a stripped file, the nearest symbol is some other function's. */
    const struct symbol *nearest = low ? &symbols->functions.items[low - 1] : NULL;
    return nearest && offset - nearest->start < nearest->size ? nearest->name
                                                              : go_table_function_at(&symbols->go, offset);
}

static void list_imports(struct symbols *symbols)
{
    Dwarf_Addr bias;
    Elf *elf = dw.dwfl_module_getelf(symbols->dwarf.module, &bias);
    for (Elf_Scn *section = NULL; (section = dw.elf_nextscn(elf, section));) {
        GElf_Shdr header, table;
        GElf_Rela entry;
        GElf_Sym symbol;
        if (!dw.gelf_getshdr(section, &header) || header.sh_type != SHT_RELA ||
            !dw.gelf_getshdr(dw.elf_getscn(elf, header.sh_link), &table))
            continue;
        Elf_Data *entries = dw.elf_getdata(section, NULL),
                 *names = dw.elf_getdata(dw.elf_getscn(elf, header.sh_link), NULL);
        for (int index = 0; dw.gelf_getrela(entries, index, &entry); index++) {
            if (GELF_R_SYM(entry.r_info) && dw.gelf_getsym(names, (int)GELF_R_SYM(entry.r_info), &symbol) &&
                symbol.st_shndx == SHN_UNDEF)
                *(const char **)map_add(&symbols->imports, entry.r_offset, sizeof(char *)) =
                    dw.elf_strptr(elf, table.sh_link, symbol.st_name);
        }
    }
    symbols->has_imports = true;
}

const char *symbols_import_at(struct symbols *symbols, uint64_t slot)
{
    if (!symbols->has_imports)
        list_imports(symbols);
    const char *const *name = map_find(&symbols->imports, slot);
    return name ? *name : NULL;
}

bool symbols_find(const struct symbols *symbols, const char *name, size_t size, GElf_Sym *symbol)
{
    Dwfl_Module *module = symbols ? symbols->dwarf.module : NULL;
    for (int index = 1, count = module ? dw.dwfl_module_getsymtab(module) : 0; index < count; index++) {
        GElf_Addr address;
        const char *found = dw.dwfl_module_getsym_info(module, index, symbol, &address, NULL, NULL, NULL);
        if (found && symbol->st_shndx != SHN_UNDEF && (!size || symbol->st_size == size) && strcmp(found, name) == 0)
            return true;
    }
    return false;
}

void symbols_look_up(struct symbols *symbols, uint64_t offset, source_places *places)
{
    struct source_place place = debug_info_look_up(&symbols->dwarf, offset, places);
    place = place.file ? place : go_table_look_up(&symbols->go, offset, places);
    /* GCC only numbers a function that lies inside another, as in "relax.0", and calls any Fortran program MAIN__. */
    const char *symbol = symbols_function_at(symbols, offset), *dot = symbol ? strchr(symbol, '.') : NULL;
    bool says_less = dot ? !dot[1 + strspn(dot + 1, "0123456789")] : symbol && strcmp(symbol, "MAIN__") == 0;
    if (!place.symbol || !says_less)
        place.symbol = symbol;
    *array_push(places) = place;
}
