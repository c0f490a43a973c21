/* What differs between x86-64 and aarch64, but for their machine code, which core/stacks/instructions.c reads.
 * Registers go by their numbers in DWARF. */
#pragma once

#include "core/base.h"

#include <ucontext.h>

#if defined(__x86_64__)

enum { REGISTER_FP = 6, REGISTER_SP, REGISTER_PC = 16, REGISTERS, REGISTER_RETURN = REGISTER_PC };
#define PRESERVED_REGISTERS REGISTER_FP, 3, 12, 13, 14, 15
#define REGISTER_GOROUTINE 14   /* where Go keeps the running one */
#define HAS_LINK_REGISTER false /* a call pushes its return address */
#define PERF_REGISTER_MASK 0xff01ffU
#define GLIBC_THREAD_TID 720 /* its offset from a pthread_t */

/* The register that is the kernel's `index`th in a sample. */
static inline int processor_perf_register(int index)
{
    static const uint8_t numbers[REGISTERS] = {0, 3, 2, 1, 4, 5, 6, 7, REGISTER_PC, 8, 9, 10, 11, 12, 13, 14, 15};
    return numbers[index];
}

/* Where a ucontext_t holds the register. */
static inline size_t processor_context_offset(int number)
{
    static const uint8_t places[REGISTERS] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                              REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                              REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    return offsetof(ucontext_t, uc_mcontext.gregs) + places[number] * sizeof(greg_t);
}

/* Stores those that unwinding from here needs. */
HOT_INLINE void processor_save_registers(uint64_t registers[REGISTERS]) // NOLINT(readability-non-const-parameter)
{
    __asm__ volatile("mov %%rbx, 24(%0); mov %%rbp, 48(%0); mov %%rsp, 56(%0); mov %%r12, 96(%0); mov %%r13, 104(%0);"
                     "mov %%r14, 112(%0); mov %%r15, 120(%0); lea 0(%%rip), %%rax; mov %%rax, 128(%0)"
                     :
                     : "r"(registers)
                     : "rax", "memory");
}

/* A return address without the signature that pointer authentication gives it. */
static inline uint64_t processor_code_address(uint64_t word)
{
    return word;
}

HOT_INLINE void *processor_thread_local(intptr_t offset)
{
    __asm__("add %%fs:0, %0" : "+r"(offset));
    return (void *)offset; // NOLINT(performance-no-int-to-ptr)
}

#define PROCESSOR_FIND_TLS_DESCRIPTOR(variable, found) __asm__("lea " #variable "@TLSDESC(%%rip), %0" : "=a"(found))

/* Defines a C++ function of one argument that returns an object, by a C one that first takes where to put that. */
#define PROCESSOR_RETURNS_OBJECT(name, target) static __typeof__(target)(name) __attribute__((alias(#target)));

#elif defined(__aarch64__)

enum { REGISTER_FP = 29, REGISTER_RETURN, REGISTER_SP, REGISTER_PC, REGISTERS };
#define PRESERVED_REGISTERS REGISTER_FP, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28
#define REGISTER_GOROUTINE 28
#define HAS_LINK_REGISTER true /* a call leaves its return address in REGISTER_RETURN */
#define PERF_REGISTER_MASK ((UINT64_C(1) << REGISTERS) - 1)
#define GLIBC_THREAD_TID 208

static inline int processor_perf_register(int index)
{
    return index;
}

static inline size_t processor_context_offset(int number)
{
    return offsetof(ucontext_t, uc_mcontext.regs) + number * sizeof(uint64_t); /* sp and pc follow them */
}

HOT_INLINE void processor_save_registers(uint64_t registers[REGISTERS])
{
    __asm__ volatile("stp x19, x20, [%0, 152]; stp x21, x22, [%0, 168]; stp x23, x24, [%0, 184];"
                     "stp x25, x26, [%0, 200]; stp x27, x28, [%0, 216]; stp x29, x30, [%0, 232];"
                     "mov x16, sp; adr x17, .; stp x16, x17, [%0, 248]"
                     :
                     : "r"(registers)
                     : "x16", "x17", "memory");
}

static inline uint64_t processor_code_address(uint64_t word)
{
    register uint64_t link __asm__("x30") = word;
    __asm__("hint 7" : "+r"(link)); /* xpaclri, which older processors pass over */
    return link;
}

HOT_INLINE void *processor_thread_local(intptr_t offset)
{
    return (char *)__builtin_thread_pointer() + offset;
}

/* The linker knows only this sequence, with these registers. */
#define PROCESSOR_FIND_TLS_DESCRIPTOR(variable, found)                                    \
    __asm__("adrp x0, :tlsdesc:" #variable "; ldr x1, [x0, :tlsdesc_lo12:" #variable "];" \
            "add x0, x0, :tlsdesc_lo12:" #variable "; mov %0, x0"                         \
            : "=r"(found)                                                                 \
            :                                                                             \
            : "x0", "x1")

#define PROCESSOR_RETURNS_OBJECT(name, target)                                                       \
    HIDDEN void name(void);                                                                          \
    __asm__(".pushsection .text\n.balign 4\n.type " #name ", %function\n" #name ": .cfi_startproc\n" \
            "hint 34; mov x1, x0; mov x0, x8; b " #target "\n.cfi_endproc\n.popsection"); /* the hint is bti c */

#else
#error "zprof needs x86-64 or aarch64"
#endif
