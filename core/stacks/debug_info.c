#include "core/stacks/debug_info.h"

#include "core/meanings.h"

#define MAX_SCOPE_DEPTH 256
#define MOST_QUALIFIERS 16

struct declared_function {
    char *name; /* qualified; NULL if it has a symbol */
    const char *file;
    int line;
    bool is_known;
};

// NOLINTBEGIN(misc-no-recursion): the two limits above bound it

static const char *text_attribute(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    return dw.dwarf_formstring(dw.dwarf_attr_integrate(entry, name, &attribute));
}

static int line_attribute(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word line;
    return dw.dwarf_formudata(dw.dwarf_attr_integrate(entry, name, &attribute), &line) == 0 ? (int)line : 0;
}

/* dwarf_decl_file() knows neither DWARF 5's file 0 nor split units. */
static const char *file_attribute(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    Dwarf_Half version;
    Dwarf_Die unit;
    Dwarf_Files *files;
    if (dw.dwarf_formudata(dw.dwarf_attr_integrate(entry, name, &attribute), &number) != 0 ||
        dw.dwarf_cu_info(attribute.cu, &version, NULL, &unit, NULL, NULL, NULL, NULL) != 0 ||
        (!number && version < 5) || dw.dwarf_getsrcfiles(&unit, &files, NULL) != 0)
        return NULL;
    return dw.dwarf_filesrc(files, number, NULL, NULL);
}

/* --- Names for functions that have no symbol, as lambdas and others that no other file can call --- */

static Dwarf_Die declaration_of(Dwarf_Die entry)
{
    Dwarf_Attribute link;
    for (int left = MOST_QUALIFIERS; left; left--) {
        Dwarf_Die linked;
        if ((!dw.dwarf_attr(&entry, DW_AT_abstract_origin, &link) &&
             !dw.dwarf_attr(&entry, DW_AT_specification, &link)) ||
            !dw.dwarf_formref_die(&link, &linked))
            break;
        entry = linked;
    }
    return entry;
}

/* The namespace, class or function around the entry. Entries lie in order, so this skips all others' contents, which
 * dwarf_getscopes_die() would read. */
static bool find_scope(Dwarf_Die *entry, Dwarf_Die *scope)
{
    Dwarf_Die around, child, next;
    bool is_found = false;
    if (!dw.dwarf_diecu(entry, &around, NULL, NULL))
        return false;
    for (int depth = 0; depth < MAX_SCOPE_DEPTH && dw.dwarf_child(&around, &child) == 0; depth++) {
        while (dw.dwarf_siblingof(&child, &next) == 0 && next.addr <= entry->addr)
            child = next;
        if (child.addr == entry->addr)
            return is_found;
        around = child;
        if (dw.dwarf_tag(&around) != DW_TAG_lexical_block) {
            *scope = around;
            is_found = true;
        }
    }
    return false;
}

static bool is_class(int tag)
{
    return tag == DW_TAG_class_type || tag == DW_TAG_structure_type || tag == DW_TAG_union_type;
}

/* A number stays the same when lines are added above it, so that `diff` still pairs the two. */
static int count_lambdas(Dwarf_Die *scope, Dwarf_Die *last, int depth)
{
    Dwarf_Die child;
    int count = 0;
    if (depth > MAX_SCOPE_DEPTH || dw.dwarf_child(scope, &child) != 0)
        return 0;
    do {
        if (dw.dwarf_tag(&child) == DW_TAG_lexical_block)
            count += count_lambdas(&child, last, depth + 1);
        else if (is_class(dw.dwarf_tag(&child)) && !text_attribute(&child, DW_AT_name)) {
            int order = COMPARE(line_attribute(&child, DW_AT_decl_line), line_attribute(last, DW_AT_decl_line));
            count += order ? order < 0 : child.addr <= last->addr;
        }
    } while (dw.dwarf_siblingof(&child, &child) == 0);
    return count;
}

/* On the heap, and spelled much as a demangled symbol is. */
static char *qualified_name(Dwarf_Die entry, int depth)
{
    entry = declaration_of(entry);
    Dwarf_Die scope;
    const char *own = text_attribute(&entry, DW_AT_name);
    own = own || dw.dwarf_tag(&entry) != DW_TAG_namespace ? own : "(anonymous namespace)";
    if (depth > MOST_QUALIFIERS || !find_scope(&entry, &scope))
        return text_copy(own ?: "{lambda}");
    char *outer = qualified_name(scope, depth + 1);
    char *name = own ? text_format("%s::%s", outer, own)
                     : text_format("%s::{lambda#%d}", outer, count_lambdas(&scope, &entry, 0));
    free(outer);
    return name;
}

static void describe_function(struct debug_info *info, Dwarf_Die *entry, struct source_place *place)
{
    Dwarf_Die declaration = declaration_of(*entry), scope;
    struct declared_function *function = map_add(&info->functions, (uintptr_t)declaration.addr, sizeof *function);
    const char *symbol = text_attribute(entry, DW_AT_linkage_name) ?: text_attribute(entry, DW_AT_MIPS_linkage_name);
    const char *name = text_attribute(entry, DW_AT_name);
    if (!function->is_known) {
        /* GCC gives a lambda's line only to its class. */
        Dwarf_Die *located = !line_attribute(entry, DW_AT_decl_line) && find_scope(&declaration, &scope) &&
                                     is_class(dw.dwarf_tag(&scope))
                                 ? &scope
                                 : entry;
        *function = (struct declared_function){symbol || !name ? NULL : qualified_name(declaration, 0),
                                               file_attribute(located, DW_AT_decl_file),
                                               line_attribute(located, DW_AT_decl_line), true};
        /* Under -g1 a lambda has no scope and no line. Any line of its own tells it from the others. */
        if (!function->line && name_means(name, MEANS_LAMBDA)) {
            function->file = place->file;
            function->line = place->line;
        }
    }
    place->symbol = symbol ?: function->name;
    place->defining_file = function->file;
    place->defining_line = function->line;
}

/* --- From an address to its scopes --- */

struct search {
    struct debug_info *info;
    Dwarf_Addr address;
    struct source_place place; /* in the scope that the search has come back out to */
    source_places *places;
};

static bool may_hold_functions(int tag)
{
    return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block ||
           is_class(tag);
}

/* Returns whether the address lies in one of the scope's children. dwarf_getscopes() would miss the functions that
 * clang puts inside namespaces. */
static bool add_inlined_calls(struct search *search, Dwarf_Die *scope, int depth)
{
    Dwarf_Die child;
    if (depth > MAX_SCOPE_DEPTH || dw.dwarf_child(scope, &child) != 0)
        return false;
    do {
        int tag = dw.dwarf_tag(&child);
        if (dw.dwarf_haspc(&child, search->address) > 0) {
            add_inlined_calls(search, &child, depth + 1);
            if (tag == DW_TAG_inlined_subroutine || tag == DW_TAG_subprogram)
                describe_function(search->info, &child, &search->place);
            if (tag == DW_TAG_inlined_subroutine) {
                *array_push(search->places) = search->place;
                search->place = (struct source_place){.file = file_attribute(&child, DW_AT_call_file),
                                                      .line = line_attribute(&child, DW_AT_call_line)};
            }
            return true;
        }
        if (may_hold_functions(tag) && add_inlined_calls(search, &child, depth + 1))
            return true;
    } while (dw.dwarf_siblingof(&child, &child) == 0);
    return false;
}

// NOLINTEND(misc-no-recursion)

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

struct source_place debug_info_look_up(struct debug_info *info, uint64_t address, source_places *places)
{
    Dwarf_Addr bias;
    Dwarf_Die *unit = unit_at(info->module, address, &bias), split = {0};
    if (!unit)
        return (struct source_place){0};
    struct search search = {info, address - bias, .places = places};
    Dwarf_Line *line = dw.dwarf_getsrc_die(unit, search.address);
    if (line && dw.dwarf_lineno(line, &search.place.line) == 0)
        search.place.file = dw.dwarf_linesrc(line, NULL, NULL);
    /* Under -gsplit-dwarf the module keeps only the lines. libdw finds the file that has the rest. */
    dw.dwarf_cu_info(unit->cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
    add_inlined_calls(&search, split.addr ? &split : unit, 0);
    return search.place;
}

void debug_info_free(struct debug_info *info)
{
    struct declared_function *function;
    map_each (function, &info->functions)
        free(function->name);
    map_free(&info->functions);
}
