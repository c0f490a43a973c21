/* The layouts of NVTX's binary payloads, as programs register them. */
#pragma once

#include "core/records.h"
#include "preload/nvtx/slots.h"

#include <nvtx3/nvToolsExtPayload.h>

#define SCHEMA_MAX_FIELDS 64

enum value_form {
    VALUE_OPAQUE, /* takes room, and is not shown */
    VALUE_SIGNED,
    VALUE_UNSIGNED,
    VALUE_REAL,
    VALUE_BFLOAT,
    VALUE_STRING, /* the size is that of a unit */
    VALUE_STRING_HANDLE,
    VALUE_ENUM,
    VALUE_STRUCT,
};

struct schema_field {
    name_id key;
    uint32_t flags;
    uint64_t type; /* for a member of an enum, its value */
    uint64_t detail, offset;
    const char *name; /* the key's text */
};

struct schema {
    uint8_t form;
    uint32_t alignment, packing;
    size_t size; /* 0 if the data decides */
    size_t count;
    const struct schema_field *fields;
};

/* Both return the id, or 0 for a failure. */
uint64_t schema_register(nvtxDomainHandle_t domain, const nvtxPayloadSchemaAttr_t *attributes);
uint64_t schema_register_enum(nvtxDomainHandle_t domain, const nvtxPayloadEnumAttr_t *attributes);
/* A predefined type or a registered one. Its alignment is 0 if there is none. */
struct schema schema_of_type(name_id domain, uint64_t type);

#define FIELD_ARRAY_KIND(field) ((field)->flags & 7 << 4)

/* Whether the payload holds only the address of the field's value. A string of no stated length is a `char *`. */
static inline bool field_is_pointer(const struct schema_field *field, const struct schema *type)
{
    return field->flags & (NVTX_PAYLOAD_ENTRY_FLAG_POINTER | NVTX_PAYLOAD_ENTRY_FLAG_DEEP_COPY) ||
           (type->form == VALUE_STRING && !FIELD_ARRAY_KIND(field) && !field->detail);
}
