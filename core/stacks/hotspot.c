#include "core/stacks/hotspot.h"

#include "core/clock.h"
#include "core/samples.h"
#include "core/stacks/remote.h"

#include <stdio.h>
#include <string.h>

#define MODULE "(Java)"
#define INTERPRETER "Interpreter"
#define MOST_ENTRIES 4096
#define MOST_HEAPS 4
#define MOST_HOPS 256
#define MOST_KEPT 100000
#define LEAST_BLOCK_BYTES 64
#define TRUST_NS (2 * NS_PER_SECOND) /* code is thrown away, and in time its room is used again */
#define TEXT_BYTES 256
#define FREE_SEGMENT 0xff
#define HAS_LINES 1
#define LONG_ENTRY 0xff

/* An offset or a static address for "Type::field", and a size for "Type". Some moved between releases. */
// clang-format off
#define HOTSPOT_FACTS(X) \
    X(HEAPS, "CodeCache::_heaps") X(ARRAY_LENGTH, "GrowableArrayBase::_len GenericGrowableArray::_len") \
    X(ARRAY_ITEMS, "GrowableArray<int>::_data") X(HEAP_MEMORY, "CodeHeap::_memory") X(HEAP_MAP, "CodeHeap::_segmap") \
    X(HEAP_SHIFT, "CodeHeap::_log2_segment_size") X(SPACE_LOW, "VirtualSpace::_low") X(SPACE_HIGH, "VirtualSpace::_high") \
    X(BLOCK_SIZE, "HeapBlock") X(CODE_NAME, "CodeBlob::_name") X(CODE_METHOD, "nmethod::_method CompiledMethod::_method") \
    X(METHOD_BODY, "Method::_constMethod") X(BODY_POOL, "ConstMethod::_constants") X(BODY_NAME, "ConstMethod::_name_index") \
    X(POOL_SIZE, "ConstantPool") X(POOL_CLASS, "ConstantPool::_pool_holder") X(CLASS_NAME, "Klass::_name") \
    X(POOL_FILE, "ConstantPool::_source_file_name_index") X(SYMBOL_LENGTH, "Symbol::_length") X(SYMBOL_TEXT, "Symbol::_body") \
    X(FRAME_WORDS, "CodeBlob::_frame_size") X(BODY_SIZE, "ConstMethod") X(BODY_CODE_SIZE, "ConstMethod::_code_size") \
    X(BODY_FLAGS, "ConstMethod::_flags ConstMethod::_flags._flags")
// clang-format on

#define AS_ENUM(fact, names) fact,
enum { HOTSPOT_FACTS(AS_ENUM) FACTS };

struct known_code {
    const struct function *function;
    int64_t read_ns;
};

struct known_frame {
    struct hotspot_frame frame;
    int64_t read_ns;
};

struct hotspot {
    pid_t pid;
    uint64_t facts[FACTS];
    uint32_t found; /* a bit for each */
    struct map known, frames;
};

static uint64_t number_at(const struct hotspot *vm, uint64_t address, size_t size)
{
    uint64_t number = 0;
    return remote_read_once(vm->pid, address, &number, size) ? 0 : number;
}

static uint64_t field(const struct hotspot *vm, uint64_t object, int fact, size_t size)
{
    return object ? number_at(vm, object + vm->facts[fact], size) : 0;
}

static char *read_text(const struct hotspot *vm, uint64_t address, size_t length, char text[TEXT_BYTES])
{
    length = MIN(length, TEXT_BYTES - 1);
    text[remote_read_once(vm->pid, address, text, length) ? 0 : length] = '\0';
    return text;
}

/* --- Its description --- */

static uint64_t exported(const struct hotspot *vm, const struct symbols *symbols, uint64_t bias, const char *table,
                         const char *part)
{
    char name[64];
    GElf_Sym symbol;
    snprintf(name, sizeof name, "gHotSpotVM%s%s", table, part);
    return symbols_find(symbols, name, sizeof(uint64_t), &symbol) ? number_at(vm, symbol.st_value + bias, 8) : 0;
}

static void note_fact(struct hotspot *vm, const char *name, uint64_t value)
{
#define AS_TEXT(fact, names) " " names " ",
    static const char names[][56] = {HOTSPOT_FACTS(AS_TEXT)};
    for (int fact = 0; fact < FACTS; fact++) {
        if (strstr(names[fact], name)) {
            vm->facts[fact] = value;
            vm->found |= 1U << fact;
        }
    }
}

/* `table` is "Struct", which lists fields, or "Type". */
static void read_table(struct hotspot *vm, const struct symbols *symbols, uint64_t bias, const char *table)
{
#define EXPORTED(part) exported(vm, symbols, bias, table, part)
    bool has_fields = strcmp(table, "Struct") == 0;
    uint64_t entry = EXPORTED("s"), stride = EXPORTED("EntryArrayStride"), type_at = EXPORTED("EntryTypeNameOffset");
    uint64_t field_at = EXPORTED("EntryFieldNameOffset"), address_at = EXPORTED("EntryAddressOffset");
    uint64_t value_at = EXPORTED(has_fields ? "EntryOffsetOffset" : "EntrySizeOffset");
    char type[TEXT_BYTES], member[TEXT_BYTES], name[2 * TEXT_BYTES + 8];
    for (int left = MOST_ENTRIES; left && *read_text(vm, number_at(vm, entry + type_at, 8), SIZE_MAX, type);
         left--, entry += stride) {
        read_text(vm, has_fields ? number_at(vm, entry + field_at, 8) : 0, SIZE_MAX, member);
        snprintf(name, sizeof name, " %s%s%s ", type, has_fields ? "::" : "", member);
        uint64_t address = has_fields ? number_at(vm, entry + address_at, 8) : 0;
        note_fact(vm, name, address ?: number_at(vm, entry + value_at, 8));
    }
}

struct hotspot *hotspot_open(pid_t pid, const struct symbols *symbols, uint64_t bias)
{
    struct hotspot vm = {.pid = pid};
    if (!exported(&vm, symbols, bias, "Struct", "s"))
        return NULL;
    read_table(&vm, symbols, bias, "Struct");
    read_table(&vm, symbols, bias, "Type");
    bool is_known = (vm.found | 1U << POOL_FILE | 1U << BODY_FLAGS) == (1U << FACTS) - 1;
    return is_known ? memcpy(memory_new(sizeof vm), &vm, sizeof vm) : NULL;
}

void hotspot_close(struct hotspot *vm)
{
    if (vm) {
        map_free(&vm->known);
        map_free(&vm->frames);
    }
    free(vm);
}

/* --- Its code --- */

/* A heap's map has a byte for each segment, which says how far to go back towards the start of its block. */
static uint64_t find_code(const struct hotspot *vm, uint64_t address)
{
    uint64_t heaps = number_at(vm, vm->facts[HEAPS], 8), items = field(vm, heaps, ARRAY_ITEMS, 8);
    for (uint64_t index = MIN(field(vm, heaps, ARRAY_LENGTH, 4), MOST_HEAPS); index--;) {
        uint64_t heap = number_at(vm, items + 8 * index, 8), memory = heap + vm->facts[HEAP_MEMORY];
        uint64_t low = field(vm, memory, SPACE_LOW, 8);
        if (address < low || address >= field(vm, memory, SPACE_HIGH, 8))
            continue;
        uint64_t shift = field(vm, heap, HEAP_SHIFT, 4) % 32, segment = (address - low) >> shift;
        uint64_t map = field(vm, heap + vm->facts[HEAP_MAP], SPACE_LOW, 8), back;
        for (int left = MOST_HOPS; left && (back = number_at(vm, map + segment, 1)) != FREE_SEGMENT; left--) {
            if (!back)
                return low + (segment << shift) + vm->facts[BLOCK_SIZE];
            segment -= back;
        }
    }
    return 0;
}

struct hotspot_frame hotspot_frame_at(struct hotspot *vm, uint64_t address, int64_t now_ns)
{
    if (vm->frames.count >= MOST_KEPT)
        map_free(&vm->frames);
    struct known_frame *known = map_add(&vm->frames, address / LEAST_BLOCK_BYTES, sizeof *known);
    char kind[TEXT_BYTES];
    uint64_t code = now_ns - known->read_ns > TRUST_NS ? find_code(vm, address) : 0;
    if (code && *read_text(vm, field(vm, code, CODE_NAME, 8), SIZE_MAX, kind)) {
        int32_t words = (int32_t)field(vm, code, FRAME_WORDS, 4);
        *known = (struct known_frame){{8 * (uint32_t)MAX(words, 0), strcmp(kind, INTERPRETER) == 0}, now_ns};
    }
    return known->frame;
}

static char *read_symbol(const struct hotspot *vm, uint64_t symbol, char text[TEXT_BYTES])
{
    return read_text(vm, symbol + vm->facts[SYMBOL_TEXT], field(vm, symbol, SYMBOL_LENGTH, 2), text);
}

static char *read_constant(const struct hotspot *vm, uint64_t pool, uint64_t index, char text[TEXT_BYTES])
{
    return read_symbol(vm, index ? number_at(vm, pool + vm->facts[POOL_SIZE] + 8 * index, 8) : 0, text);
}

/* The table of lines follows the bytecode. Its first entry is a byte with a line below 8, or a mark and two numbers:
 * the offset 0 and twice the line. Since Java 20 each of their bytes is one more, which that 0 shows. */
static uint32_t first_line(const struct hotspot *vm, uint64_t body)
{
    uint8_t entry[6];
    uint64_t table = body + vm->facts[BODY_SIZE] + field(vm, body, BODY_CODE_SIZE, 2);
    if (!(vm->found >> BODY_FLAGS & field(vm, body, BODY_FLAGS, 1) & HAS_LINES) ||
        remote_read_once(vm->pid, table, entry, sizeof entry))
        return 0;
    if (entry[0] != LONG_ENTRY || entry[1] > 1)
        return entry[0] < 8 ? entry[0] : 0;
    uint32_t doubled = 0;
    for (size_t index = 2; index < sizeof entry; index++) {
        doubled += (uint32_t)(entry[index] - entry[1]) << 6 * (index - 2);
        if (entry[index] < 192)
            break;
    }
    return doubled / 2;
}

static const struct function *read_method(const struct hotspot *vm, struct function_table *functions, uint64_t address)
{
    char class[TEXT_BYTES], method[TEXT_BYTES], file[TEXT_BYTES], name[2 * TEXT_BYTES];
    uint64_t body = field(vm, address, METHOD_BODY, 8), pool = field(vm, body, BODY_POOL, 8);
    if (!*read_symbol(vm, field(vm, field(vm, pool, POOL_CLASS, 8), CLASS_NAME, 8), class) ||
        !*read_constant(vm, pool, field(vm, body, BODY_NAME, 2), method))
        return NULL;
    read_constant(vm, pool, vm->found >> POOL_FILE & 1 ? field(vm, pool, POOL_FILE, 2) : 0, file);
    /* A lambda's class ends with an address, which differs from run to run. */
    snprintf(name, sizeof name, "%.*s.%s", (int)strcspn(class, "+"), class, method);
    for (char *slash = name; (slash = strchr(slash, '/'));)
        *slash = '.';
    return function_table_add(functions,
                              (struct function){name, MODULE, *file ? file : NULL, .line = first_line(vm, body)});
}

static const struct function *read_code(const struct hotspot *vm, struct function_table *functions, uint64_t address)
{
    char kind[TEXT_BYTES];
    uint64_t code = find_code(vm, address);
    if (!*read_text(vm, field(vm, code, CODE_NAME, 8), SIZE_MAX, kind))
        return NULL;
    if (!strstr(kind, "nmethod")) /* the interpreter, or a stub */
        return function_table_add(functions, (struct function){kind, MODULE, .flags = FUNCTION_IS_SYSTEM});
    return read_method(vm, functions, field(vm, code, CODE_METHOD, 8));
}

static const struct function *look_up(struct hotspot *vm, struct function_table *functions, uint64_t address,
                                      bool is_code, int64_t now_ns)
{
    if (vm->known.count >= MOST_KEPT)
        map_free(&vm->known);
    uint64_t key = is_code ? address / LEAST_BLOCK_BYTES : ~address;
    struct known_code *known = map_add(&vm->known, key, sizeof *known);
    /* The last samples come when the process has ended, and keep what was known. */
    if (now_ns - known->read_ns > TRUST_NS)
        *known =
            (struct known_code){(is_code ? read_code : read_method)(vm, functions, address) ?: known->function, now_ns};
    return known->function;
}

const struct function *hotspot_function_at(struct hotspot *vm, struct function_table *functions, uint64_t address,
                                           uint64_t method, int64_t now_ns)
{
    const struct function *code = look_up(vm, functions, address, true, now_ns);
    bool is_interpreted = code && method && strcmp(code->name, INTERPRETER) == 0;
    return (is_interpreted ? look_up(vm, functions, method, false, now_ns) : NULL) ?: code;
}
