#include "core/stacks/remote_image.h"

#include "core/stacks/remote.h"

#include <elf.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MOST_SEGMENTS 32
#define MOST_PAGES_OF_GAP 16
/* What is read becomes resident in the process too. The names lie at the start of the first segment, and the unwind
 * rules near the end of a later one. */
#define MOST_BYTES_OF_SEGMENT (16 * MIB)

struct image {
    pid_t pid;
    int fd;
    uint64_t bias;
    Elf64_Ehdr header;
    Elf64_Phdr segments[MOST_SEGMENTS];
};

// NOLINTBEGIN(bugprone-macro-parentheses): `segment` is declared here
#define each_segment(segment, image)                                                                             \
    for (const Elf64_Phdr *segment = (image)->segments; (segment) < (image)->segments + (image)->header.e_phnum; \
         (segment)++)
// NOLINTEND(bugprone-macro-parentheses)

/* Whether a file starts at `start` whose code would lie where that of the mapping does. */
static bool read_headers(struct image *image, uint64_t start, uint64_t code_origin)
{
    Elf64_Ehdr *header = &image->header;
    if (remote_read_once(image->pid, start, header, sizeof *header) || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
        header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_phnum > MOST_SEGMENTS ||
        remote_read_once(image->pid, start + header->e_phoff, image->segments, header->e_phnum * sizeof(Elf64_Phdr)))
        return false;
    bool fits = false;
    each_segment (segment, image) {
        if (segment->p_type == PT_LOAD && !segment->p_offset)
            image->bias = start - segment->p_vaddr;
        fits |= segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
                image->bias + segment->p_vaddr - segment->p_offset == code_origin;
    }
    return fits;
}

/* The loader has added the bias to the addresses in the dynamic section. */
static void copy_part(const struct image *image, const Elf64_Phdr *segment, uint64_t from, uint64_t until)
{
    Elf64_Dyn chunk[4 * KIB];
    for (uint64_t size; from < until; from += size) {
        size = MIN(until - from, sizeof chunk);
        if (remote_read_once(image->pid, image->bias + segment->p_vaddr + from, chunk, size))
            return;
        for (size_t index = 0; segment->p_type == PT_DYNAMIC && index < size / sizeof *chunk; index++)
            chunk[index].d_un.d_ptr -= chunk[index].d_un.d_ptr >= image->bias ? image->bias : 0;
        (void)!pwrite(image->fd, chunk, size, (off_t)(segment->p_offset + from));
    }
}

int remote_image_copy(pid_t pid, uint64_t code, uint64_t file_offset)
{
    /* lld leaves a page between segments that follow each other in the file. */
    struct image image = {.pid = pid};
    uint64_t origin = code - file_offset, gap = 0;
    while (gap < MOST_PAGES_OF_GAP && !read_headers(&image, origin - gap * getpagesize(), origin))
        gap++;
    image.fd = gap < MOST_PAGES_OF_GAP ? memfd_create("image", MFD_CLOEXEC) : -1;
    if (image.fd < 0)
        return -1;
    /* Variables are left out, since they hold the program's data. */
    each_segment (segment, &image) {
        uint64_t size = MIN(segment->p_filesz, MOST_BYTES_OF_SEGMENT);
        uint64_t from = segment->p_offset ? segment->p_filesz - size : 0;
        if ((segment->p_type == PT_LOAD && !(segment->p_flags & PF_W)) || segment->p_type == PT_DYNAMIC)
            copy_part(&image, segment, from, from + size);
    }
    image.header.e_shoff = image.header.e_shnum = image.header.e_shstrndx = 0; /* sections are not loaded */
    (void)!pwrite(image.fd, &image.header, sizeof image.header, 0);
    return image.fd;
}
