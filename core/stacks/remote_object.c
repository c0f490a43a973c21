#include "core/stacks/remote_object.h"

#include "core/stacks/remote.h"

#include <string.h>

#define LARGEST_OBJECT (32 * MIB)
#define RULES_SECTION ".eh_frame"

struct sections {
    Elf64_Ehdr header;
    Elf64_Shdr *items; /* on the heap */
    size_t count;
    uint64_t start, end; /* of the code */
};

static bool is_code(const Elf64_Shdr *section)
{
    return section->sh_flags & SHF_EXECINSTR && section->sh_addr && section->sh_size;
}

static bool lies_inside(struct remote_object object, uint64_t offset, uint64_t size)
{
    return offset <= object.size && size <= object.size - offset;
}

static bool read_sections(pid_t pid, struct remote_object object, struct sections *sections)
{
    *sections = (struct sections){.start = UINT64_MAX};
    const Elf64_Ehdr *header = &sections->header;
    if (remote_read_once(pid, object.address, &sections->header, sizeof *header) ||
        memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_type != ET_REL)
        return false;
    size_t size = header->e_shnum * sizeof *sections->items;
    sections->items = memory_new(size + 1);
    if (!lies_inside(object, header->e_shoff, size) ||
        remote_read_once(pid, object.address + header->e_shoff, sections->items, size))
        return false;
    sections->count = header->e_shnum;
    array_each (section, sections) {
        if (is_code(section) && lies_inside(object, section->sh_offset, section->sh_size)) {
            sections->start = MIN(sections->start, section->sh_addr);
            sections->end = MAX(sections->end, section->sh_addr + section->sh_size);
        }
    }
    return sections->start < sections->end;
}

char *remote_object_read(pid_t pid, struct remote_object object)
{
    char *bytes = object.size <= LARGEST_OBJECT ? memory_new(object.size + 1) : NULL;
    if (bytes && !remote_read_once(pid, object.address, bytes, object.size))
        return bytes;
    free(bytes);
    return NULL;
}

bool remote_object_find_code(pid_t pid, struct remote_object object, uint64_t *start, uint64_t *end)
{
    struct sections sections;
    bool has_code = read_sections(pid, object, &sections);
    *start = sections.start;
    *end = sections.end;
    free(sections.items);
    return has_code;
}

static bool holds_rules(const char *bytes, struct remote_object object, const struct sections *sections,
                        const Elf64_Shdr *section)
{
    size_t names = sections->header.e_shstrndx;
    uint64_t name = names < sections->count ? sections->items[names].sh_offset + section->sh_name : object.size;
    return name < object.size && strcmp(bytes + name, RULES_SECTION) == 0;
}

/* libdw lays out what is marked as loaded and applies the relocations, so only code is left marked, and only the debug
 * information keeps those. */
char *remote_object_as_loaded(pid_t pid, struct remote_object object, segment_list *segments)
{
    struct sections sections;
    char *bytes = read_sections(pid, object, &sections) ? remote_object_read(pid, object) : NULL;
    sections.count = bytes ? sections.count : 0;
    array_each (section, &sections) {
        if (section->sh_type == SHT_RELA && section->sh_info < sections.count &&
            sections.items[section->sh_info].sh_flags & SHF_ALLOC)
            section->sh_type = SHT_NULL;
    }
    array_each (section, &sections) {
        bool is_rules = holds_rules(bytes, object, &sections, section);
        bool is_read = (is_rules || is_code(section)) && lies_inside(object, section->sh_offset, section->sh_size) &&
                       !remote_read_once(pid, section->sh_addr, bytes + section->sh_offset, section->sh_size);
        uint64_t address = section->sh_addr - sections.start + OBJECT_BASE;
        if (is_read && !is_rules)
            *array_push(segments) =
                (Elf64_Phdr){PT_LOAD, PF_X, section->sh_offset, address, .p_filesz = section->sh_size};
        else
            section->sh_flags &= ~(uint64_t)SHF_ALLOC;
        section->sh_addr = is_read ? address : 0;
        if (is_rules)
            section->sh_type = is_read ? SHT_PROGBITS : SHT_NOBITS;
    }
    if (bytes)
        memcpy(bytes + sections.header.e_shoff, sections.items, sections.count * sizeof *sections.items);
    free(sections.items);
    return bytes;
}
