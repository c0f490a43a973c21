/* The functions of libdw and libelf, which are opened when first needed. */
#pragma once

#include "core/base.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>

// clang-format off
#define LIBDW_FUNCTIONS(X) \
    X(dwfl_begin) X(dwfl_end) X(dwfl_report_elf) X(dwfl_report_end) X(dwfl_build_id_find_debuginfo) \
    X(dwfl_module_build_id) X(dwfl_module_getsymtab) X(dwfl_module_getsym_info) X(dwfl_module_addrdie) \
    X(dwfl_module_nextcu) X(dwarf_haspc) X(dwarf_getsrc_die) X(dwarf_linesrc) X(dwarf_lineno) X(dwarf_child) \
    X(dwarf_siblingof) X(dwarf_tag) X(dwarf_attr_integrate) X(dwarf_formstring) X(dwarf_formudata) \
    X(dwarf_attr) X(dwarf_formref_die) X(dwarf_diecu) X(dwarf_cu_info) X(dwfl_module_getelf) X(elf_getshdrstrndx) \
    X(dwarf_getsrcfiles) X(dwarf_filesrc) X(dwarf_getcfi_elf) X(dwarf_cfi_end) \
    X(dwarf_cfi_addrframe) X(dwarf_frame_info) X(dwarf_frame_cfa) X(dwarf_frame_register) X(elf_version) \
    X(elf_begin) X(elf_end) X(elf_rawfile) X(elf_getphdrnum) X(gelf_getphdr) X(elf_nextscn) X(gelf_getshdr) \
    X(elf_getdata) X(gelf_getsym) X(gelf_getrela) X(elf_strptr) X(elf_memory) X(elf_getscn)
// clang-format on

extern HIDDEN struct libdw {
#define DECLARE(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
    LIBDW_FUNCTIONS(DECLARE)
#undef DECLARE
} dw;

/* Returns whether `dw` may be used. Warns the first time if not. */
bool libdw_load(void);

/* Set the first two and zero the rest. The file may be NULL. */
struct symbol_walk {
    Elf *elf;
    GElf_Word table_type; /* SHT_SYMTAB or SHT_DYNSYM */
    Elf_Scn *section;
    Elf_Data *table;
    size_t names;
    int index;
    GElf_Sym symbol;
    const char *name;
};

/* Steps to the next symbol that the file defines. */
bool libdw_next_symbol(struct symbol_walk *walk);
