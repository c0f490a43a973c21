#include "preload/nvtx/schemas.h"

#include "core/write/names.h"
#include "preload/nvtx/registry.h"
#include "preload/nvtx/text.h"

#include <stdio.h>

#define ENUM_MAX_MEMBERS 1024

#define TYPE(name, form, size) [NVTX_PAYLOAD_ENTRY_TYPE_##name] = {VALUE_##form, size}
// clang-format off
static const struct { uint8_t form, size; } predefined[] = {
    TYPE(CHAR, SIGNED, 1), TYPE(UCHAR, UNSIGNED, 1), TYPE(SHORT, SIGNED, 2), TYPE(USHORT, UNSIGNED, 2),
    TYPE(INT, SIGNED, 4), TYPE(UINT, UNSIGNED, 4), TYPE(LONG, SIGNED, 8), TYPE(ULONG, UNSIGNED, 8),
    TYPE(LONGLONG, SIGNED, 8), TYPE(ULONGLONG, UNSIGNED, 8), TYPE(INT8, SIGNED, 1), TYPE(UINT8, UNSIGNED, 1),
    TYPE(INT16, SIGNED, 2), TYPE(UINT16, UNSIGNED, 2), TYPE(INT32, SIGNED, 4), TYPE(UINT32, UNSIGNED, 4),
    TYPE(INT64, SIGNED, 8), TYPE(UINT64, UNSIGNED, 8), TYPE(INT128, OPAQUE, 16), TYPE(UINT128, OPAQUE, 16),
    TYPE(SIZE, UNSIGNED, 8), TYPE(ADDRESS, UNSIGNED, 8), TYPE(BYTE, UNSIGNED, 1), TYPE(WCHAR, UNSIGNED, 4),
    TYPE(CHAR8, UNSIGNED, 1), TYPE(CHAR16, UNSIGNED, 2), TYPE(CHAR32, UNSIGNED, 4),
    TYPE(FLOAT, REAL, 4), TYPE(DOUBLE, REAL, 8), TYPE(LONGDOUBLE, REAL, sizeof(long double)), TYPE(FLOAT16, REAL, 2),
    TYPE(FLOAT32, REAL, 4), TYPE(FLOAT64, REAL, 8), TYPE(FLOAT128, OPAQUE, 16), TYPE(BF16, BFLOAT, 2), TYPE(TF32, REAL, 4),
    TYPE(CATEGORY, UNSIGNED, 4), TYPE(COLOR_ARGB, UNSIGNED, 4), TYPE(SCOPE_ID, UNSIGNED, 8),
    TYPE(PID_UINT32, UNSIGNED, 4), TYPE(PID_UINT64, UNSIGNED, 8), TYPE(TID_UINT32, UNSIGNED, 4), TYPE(TID_UINT64, UNSIGNED, 8),
    TYPE(CSTRING, STRING, 1), TYPE(CSTRING_UTF8, STRING, 1), TYPE(CSTRING_UTF16, STRING, 2), TYPE(CSTRING_UTF32, STRING, 4),
    TYPE(NVTX_REGISTERED_STRING_HANDLE, STRING_HANDLE, 8),
};
// clang-format on

struct schema schema_of_type(name_id domain, uint64_t type)
{
    if (type < COUNT_OF(predefined))
        return (struct schema){predefined[type].form, predefined[type].size, .size = predefined[type].size};
    const struct schema *registered = registry_find(registry_key(REGISTERED_SCHEMA, domain, type));
    return registered ? *registered : (struct schema){0};
}

static void name_field(struct schema_field *field, const char *name, size_t index)
{
    char numbered[32];
    snprintf(numbered, sizeof numbered, "field %zu", index);
    name = name && *name ? name : numbered;
    field->key = name_of_text(name);
    field->name = registry_copy(name);
}

static uint64_t publish(struct schema *schema, nvtxDomainHandle_t domain, uint64_t wish)
{
    uint64_t id = registry_choose_id(wish);
    schema->fields = (const void *)(schema + 1);
    registry_publish(schema, registry_key(REGISTERED_SCHEMA, id_of_handle(domain), id));
    return id;
}

#define GIVEN(kind, bit, field) (attributes->fieldMask & NVTX_PAYLOAD_##kind##_ATTR_FIELD_##bit ? attributes->field : 0)

uint64_t schema_register(nvtxDomainHandle_t domain, const nvtxPayloadSchemaAttr_t *attributes)
{
    const nvtxPayloadSchemaEntry_t *entries = attributes ? GIVEN(SCHEMA, ENTRIES, entries) : NULL;
    if (!entries)
        return 0;
    size_t count = 0, stated = GIVEN(SCHEMA, NUM_ENTRIES, numEntries);
    while (count < SCHEMA_MAX_FIELDS && (stated ? count < stated : entries[count].type))
        count++;
    struct schema *schema = registry_new(sizeof *schema + count * sizeof(struct schema_field));
    if (!schema)
        return 0;

    uint64_t type = GIVEN(SCHEMA, TYPE, type);
    *schema = (struct schema){
        .form = type >= NVTX_PAYLOAD_SCHEMA_TYPE_UNION ? VALUE_OPAQUE : VALUE_STRUCT,
        .alignment = 1,
        .packing = GIVEN(SCHEMA, ALIGNMENT, packAlign) ?: UINT32_MAX,
        .size = type == NVTX_PAYLOAD_SCHEMA_TYPE_DYNAMIC ? 0 : GIVEN(SCHEMA, STATIC_SIZE, payloadStaticSize),
        .count = count,
    };
    struct schema_field *fields = (void *)(schema + 1);
    for (size_t index = 0; index < count; index++) {
        const nvtxPayloadSchemaEntry_t *entry = &entries[index];
        fields[index] = (struct schema_field){
            .flags = entry->flags, .type = entry->type, .detail = entry->arrayOrUnionDetail, .offset = entry->offset};
        name_field(&fields[index], entry->name, index);
        struct schema inner = schema_of_type(id_of_handle(domain), entry->type);
        uint32_t alignment = field_is_pointer(&fields[index], &inner) ? sizeof(void *) : inner.alignment;
        schema->alignment = MAX(schema->alignment, MIN(alignment, schema->packing));
    }
    return publish(schema, domain, GIVEN(SCHEMA, SCHEMA_ID, schemaId));
}

uint64_t schema_register_enum(nvtxDomainHandle_t domain, const nvtxPayloadEnumAttr_t *attributes)
{
    const nvtxPayloadEnum_t *members = attributes ? GIVEN(ENUM, ENTRIES, entries) : NULL;
    size_t count = 0, stated = members ? GIVEN(ENUM, NUM_ENTRIES, numEntries) : 0;
    size_t size = members ? GIVEN(ENUM, SIZE, sizeOfEnum) ?: sizeof(int) : 0;
    if (!size || size > sizeof(uint64_t))
        return 0;
    while (count < ENUM_MAX_MEMBERS && (stated ? count < stated : members[count].name != NULL))
        count++;
    struct schema *schema = registry_new(sizeof *schema + count * sizeof(struct schema_field));
    if (!schema)
        return 0;
    *schema = (struct schema){VALUE_ENUM, size, .size = size, .count = count};
    struct schema_field *fields = (void *)(schema + 1);
    for (size_t index = 0; index < count; index++) {
        uint64_t value = members[index].value & UINT64_MAX >> (64 - 8 * size);
        fields[index] = (struct schema_field){.key = name_of_text(members[index].name), .type = value};
    }
    return publish(schema, domain, GIVEN(ENUM, SCHEMA_ID, schemaId));
}
