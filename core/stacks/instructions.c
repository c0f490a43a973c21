#include "core/stacks/instructions.h"

#include <string.h>
#include <sys/syscall.h>

#if defined(__x86_64__)

#define CALL_BYTES 8 /* of the longest call instruction */
#define FARTHEST_LOAD 1024
#define ENDBR "\xf3\x0f\x1e\xfa"
#define PAUSE "\xf3\x90"
#define SYSCALL "\x0f\x05"
enum { CALL = 0xe8, MOVE_TO_EAX = 0xb8 };

static int32_t operand_at(const uint8_t *code)
{
    int32_t operand;
    memcpy(&operand, code, sizeof operand);
    return operand;
}

uint64_t instruction_call_target(const struct module *module, uint64_t end)
{
    const uint8_t *code = module_bytes(module, end - 5, 5);
    uint64_t target = code && *code == CALL ? end + operand_at(code + 1) : 0;
    return target && module_bytes(module, target, 1) ? target : 0;
}

/* LLVM's compilers call so, since their code may lie anywhere. The constant is often loaded before a loop. */
uint64_t instruction_far_target(const struct module *module, uint64_t end)
{
    const uint8_t *call = module_bytes(module, end - 3, 3);
    if (!call || call[1] != 0xff || (call[2] & 0xf8) != 0xd0)
        return 0;
    const uint8_t load[] = {call[0] == 0x41 ? 0x49 : 0x48, MOVE_TO_EAX | (call[2] & 7)};
    uint64_t target = 0;
    const uint8_t *code;
    for (uint64_t back = 12; !target && back < FARTHEST_LOAD && (code = module_bytes(module, end - back, 10)); back++) {
        if (memcmp(code, load, sizeof load) == 0)
            memcpy(&target, code + sizeof load, sizeof target);
    }
    return target;
}

bool instruction_is_call(const struct module *module, uint64_t end)
{
    const uint8_t *code = module_bytes(module, end - CALL_BYTES, CALL_BYTES);
    for (int length = 2; code && length < CALL_BYTES; length++) {
        const uint8_t *call = code + CALL_BYTES - length;
        int mode = call[1] >> 6, operand = call[1] & 7;
        int displacement = mode == 1 ? 1 : mode == 2 || (mode == 0 && operand == 5) ? 4 : 0;
        if (call[0] == 0xff && (call[1] >> 3 & 7) == 2 && length == 2 + (mode != 3 && operand == 4) + displacement)
            return true;
    }
    return instruction_call_target(module, end);
}

bool instruction_is_pause(const struct module *module, uint64_t end)
{
    const uint8_t *code = module_bytes(module, end - 2, 2);
    return code && memcmp(code, PAUSE, 2) == 0;
}

bool instruction_is_system_call(const struct module *module, uint64_t end, long *number)
{
    const uint8_t *code = module_bytes(module, end - 7, 7);
    *number = code && *code == MOVE_TO_EAX ? operand_at(code + 1) : -1;
    return code && memcmp(code + 5, SYSCALL, 2) == 0;
}

bool instructions_are_stub(const struct module *module, uint64_t start, uint64_t *slot)
{
    const uint8_t *code = module_bytes(module, start, 2 * (size_t)CALL_BYTES);
    size_t jump = code && memcmp(code, ENDBR, 4) == 0 ? 4 + (code[4] == 0xf2) : 0;
    if (!code || code[jump] != 0xff || code[jump + 1] != 0x25)
        return false;
    *slot = start + jump + 6 + operand_at(code + jump + 2);
    return true;
}

bool instructions_end_handler(const struct module *module, uint64_t start)
{
    (void)module, (void)start; /* glibc's code for that has rules */
    return false;
}

#else

#define LONGEST_STUB 10 /* instructions */
#define SET_X8(number) (0xd2800008 | (uint32_t)(number) << 5)
#define SVC 0xd4000001
#define YIELD 0xd503203f
#define WFE 0xd503205f
#define ISB 0xd5033fdf
#define IS_BL(word) ((word) >> 26 == 0x25)
#define IS_B(word) ((word) >> 26 == 0x05)
#define IS_BR(word) (((word)&0xfefff000) == 0xd61f0000) /* these three also with authentication */
#define IS_BLR(word) (((word)&0xfefff000) == 0xd63f0000)
#define IS_RET(word) (((word)&0xfffff000) == 0xd65f0000)
#define IS_ADRP_X16(word) (((word)&0x9f00001f) == 0x90000010)
#define IS_LDR_X17_BY_X16(word) (((word)&0xffc003ff) == 0xf9400211)

/* 0 is no instruction. */
static uint32_t word_at(const struct module *module, uint64_t address)
{
    uint32_t word = 0;
    const uint8_t *code = address % sizeof word ? NULL : module_bytes(module, address, sizeof word);
    if (code)
        memcpy(&word, code, sizeof word);
    return word;
}

static int64_t signed_field(uint32_t word, int lowest, int width)
{
    return (int32_t)(word << (32 - lowest - width)) >> (32 - width);
}

uint64_t instruction_call_target(const struct module *module, uint64_t end)
{
    uint32_t word = word_at(module, end - 4);
    uint64_t target = end - 4 + 4 * signed_field(word, 0, 26);
    return IS_BL(word) && module_bytes(module, target, 1) ? target : 0;
}

uint64_t instruction_far_target(const struct module *module, uint64_t end)
{
    (void)module, (void)end; /* the link register shows such callers */
    return 0;
}

bool instruction_is_call(const struct module *module, uint64_t end)
{
    uint32_t word = word_at(module, end - 4);
    return IS_BL(word) || IS_BLR(word);
}

bool instruction_is_pause(const struct module *module, uint64_t end)
{
    uint32_t word = word_at(module, end - 4);
    return word == YIELD || word == WFE || word == ISB;
}

bool instruction_is_system_call(const struct module *module, uint64_t end, long *number)
{
    uint32_t before = word_at(module, end - 8);
    uint16_t operand = before >> 5;
    *number = before == SET_X8(operand) ? operand : -1;
    return word_at(module, end - 4) == SVC;
}

bool instructions_are_stub(const struct module *module, uint64_t start, uint64_t *slot)
{
    *slot = 0;
    for (uint64_t at = start; at < start + 4 * LONGEST_STUB; at += 4) {
        uint32_t word = word_at(module, at), next = word_at(module, at + 4);
        if (IS_BR(word) || IS_B(word) || IS_BL(word) || IS_BLR(word) || IS_RET(word))
            return IS_BR(word);
        if (IS_ADRP_X16(word) && IS_LDR_X17_BY_X16(next))
            *slot = (at & -4096) + (signed_field(word, 5, 19) * 4 + (word >> 29 & 3)) * 4096 + (next >> 10 & 0xfff) * 8;
    }
    return false;
}

bool instructions_end_handler(const struct module *module, uint64_t start)
{
    return word_at(module, start) == SET_X8(SYS_rt_sigreturn) && word_at(module, start + 4) == SVC;
}

#endif
