#include "core/stacks/symbols.h"

#include "core/stacks/libdw.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define MAX_SCOPE_DEPTH 256

struct symbol {
    uint64_t start;
    const char *name;
    uint32_t size;
    bool is_local;
};

struct symbols {
    Dwfl *session;
    Dwfl_Module *module;
    ARRAY(struct symbol) functions; /* by start; libdw would search its whole table for each address */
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
    return 2 * strspn(symbol->name, "_") + symbol->is_local;
}

static int compare_symbols(const void *left, const void *right)
{
    const struct symbol *a = left, *b = right;
    return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(rank_of(b), rank_of(a));
}

static void list_functions(struct symbols *symbols)
{
    int count = dw.dwfl_module_getsymtab(symbols->module);
    for (int index = 1; index < count; index++) {
        GElf_Sym symbol;
        GElf_Addr start;
        const char *name = dw.dwfl_module_getsym_info(symbols->module, index, &symbol, &start, NULL, NULL, NULL);
        int type = name ? GELF_ST_TYPE(symbol.st_info) : STT_OBJECT;
        if ((type != STT_FUNC && type != STT_NOTYPE) || !symbol.st_size || symbol.st_shndx == SHN_UNDEF)
            continue;
        bool is_local = GELF_ST_BIND(symbol.st_info) == STB_LOCAL;
        *array_push(&symbols->functions) = (struct symbol){start, name, MIN(symbol.st_size, UINT32_MAX), is_local};
    }
    array_sort(&symbols->functions, compare_symbols);
}

struct symbols *symbols_of_file(int fd, const char *path)
{
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = find_debug_file};
    if (!libdw_load()) {
        close(fd);
        return NULL;
    }
    struct symbols *symbols = memory_new(sizeof *symbols);
    symbols->session = memory_checked(dw.dwfl_begin(&callbacks));
    /* At base 0, an offset is an address. On success the descriptor is libdw's. */
    symbols->module = dw.dwfl_report_elf(symbols->session, path, path, fd, 0, true);
    dw.dwfl_report_end(symbols->session, NULL, NULL);
    if (symbols->module) {
        list_functions(symbols);
        return symbols;
    }
    close(fd);
    symbols_close(symbols);
    return NULL;
}

struct symbols *symbols_open(const char *path, const struct module_entry *recorded)
{
    int fd = open_regular_file(path);
    struct symbols *symbols = fd < 0 ? NULL : symbols_of_file(fd, path);
    if (!symbols || has_build_id(symbols->module, recorded))
        return symbols;
    symbols_close(symbols);
    return NULL;
}

void symbols_close(struct symbols *symbols)
{
    if (symbols) {
        dw.dwfl_end(symbols->session);
        array_free(&symbols->functions);
    }
    free(symbols);
}

const char *symbols_function_at(const struct symbols *symbols, uint64_t offset)
{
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
    return nearest && offset - nearest->start < nearest->size ? nearest->name : NULL;
}

/* libdw's index is .debug_aranges, which clang leaves out. */
static Dwarf_Die *unit_at(Dwfl_Module *module, Dwarf_Addr address, Dwarf_Addr *bias)
{
    Dwarf_Die *unit = dw.dwfl_module_addrdie(module, address, bias);
    if (unit && dw.dwarf_haspc(unit, address - *bias) > 0)
        return unit;
    for (unit = NULL; (unit = dw.dwfl_module_nextcu(module, unit, bias));) {
        if (dw.dwarf_haspc(unit, address - *bias) > 0)
            break;
    }
    return unit;
}

static const char *text_attribute(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    return dw.dwarf_formstring(dw.dwarf_attr_integrate(entry, name, &attribute));
}

static bool number_attribute(Dwarf_Die *entry, unsigned name, Dwarf_Word *number)
{
    Dwarf_Attribute attribute;
    return dw.dwarf_formudata(dw.dwarf_attr_integrate(entry, name, &attribute), number) == 0;
}

static struct source_place caller_of_inlined(Dwarf_Die *unit, Dwarf_Die *inlined)
{
    Dwarf_Files *files;
    Dwarf_Word file, line;
    if (!number_attribute(inlined, DW_AT_call_file, &file) || !number_attribute(inlined, DW_AT_call_line, &line) ||
        dw.dwarf_getsrcfiles(unit, &files, NULL) != 0)
        return (struct source_place){0};
    return (struct source_place){.file = dw.dwarf_filesrc(files, file, NULL, NULL), .line = (int)line};
}

struct search {
    Dwarf_Die *unit;
    Dwarf_Addr address;
    struct source_place place; /* in the scope that the search has come back out to */
    source_places *places;
};

static bool may_hold_functions(int tag)
{
    return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_class_type ||
           tag == DW_TAG_structure_type || tag == DW_TAG_subprogram;
}

/* Returns whether the address lies in one of the scope's children. dwarf_getscopes() would miss the functions that
 * clang puts inside namespaces. */
// NOLINTNEXTLINE(misc-no-recursion)
static bool add_inlined_calls(struct search *search, Dwarf_Die *scope, int depth)
{
    Dwarf_Die child;
    if (depth > MAX_SCOPE_DEPTH || dw.dwarf_child(scope, &child) != 0)
        return false;
    do {
        int tag = dw.dwarf_tag(&child);
        if (dw.dwarf_haspc(&child, search->address) > 0) {
            add_inlined_calls(search, &child, depth + 1);
            if (tag == DW_TAG_inlined_subroutine || tag == DW_TAG_subprogram) {
                search->place.defining_file = dw.dwarf_decl_file(&child);
                dw.dwarf_decl_line(&child, &search->place.defining_line);
            }
            if (tag == DW_TAG_inlined_subroutine) {
                const char *symbol = text_attribute(&child, DW_AT_linkage_name);
                search->place.symbol = symbol ? symbol : text_attribute(&child, DW_AT_name);
                *array_push(search->places) = search->place;
                search->place = caller_of_inlined(search->unit, &child);
            }
            return true;
        }
        if (may_hold_functions(tag) && add_inlined_calls(search, &child, depth + 1))
            return true;
    } while (dw.dwarf_siblingof(&child, &child) == 0);
    return false;
}

/* Adds the inlined calls, and returns the place in the function that holds them. */
static struct source_place search_unit(Dwarf_Die *unit, Dwarf_Addr address, source_places *places)
{
    struct search search = {.unit = unit, .address = address, .places = places};
    Dwarf_Line *line = dw.dwarf_getsrc_die(unit, address);
    if (line && dw.dwarf_lineno(line, &search.place.line) == 0)
        search.place.file = dw.dwarf_linesrc(line, NULL, NULL);
    add_inlined_calls(&search, unit, 0);
    return search.place;
}

void symbols_look_up(struct symbols *symbols, uint64_t offset, source_places *places)
{
    Dwarf_Addr bias;
    Dwarf_Die *unit = unit_at(symbols->module, offset, &bias);
    struct source_place place = unit ? search_unit(unit, offset - bias, places) : (struct source_place){0};
    place.symbol = symbols_function_at(symbols, offset);
    *array_push(places) = place;
}
