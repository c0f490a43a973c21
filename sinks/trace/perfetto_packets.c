#include "sinks/trace/perfetto_packets.h"

#include <libdeflate.h>

#define COMPRESSED_PACKET_MAX (500 * KIB) /* Perfetto's limit, less the framing */

void perfetto_write_batch(struct perfetto *perfetto)
{
    protobuf *batch = &perfetto->batch, *deflated = &perfetto->deflated, *framed = &perfetto->framed;
    size_t room = MIN(libdeflate_zlib_compress_bound(perfetto->compressor, batch->count), COMPRESSED_PACKET_MAX);
    array_reserve(deflated, room);
    size_t size = libdeflate_zlib_compress(perfetto->compressor, batch->items, batch->count, deflated->items, room);
    if (size) {
        framed->count = 0;
        size_t packet = protobuf_open(framed, TRACE_PACKET);
        protobuf_bytes(framed, PACKET_COMPRESSED_PACKETS, deflated->items, size);
        protobuf_close(framed, packet);
        output_write(perfetto->output, framed->items, framed->count);
    } else { /* a huge footer does not fit, and plain packets have no limit */
        output_write(perfetto->output, batch->items, batch->count);
    }
    batch->count = 0;
}

void perfetto_intern(struct perfetto *perfetto, unsigned table, uint64_t iid, const char *text)
{
    size_t entry = protobuf_open(&perfetto->interned, table);
    protobuf_integer(&perfetto->interned, INTERNED_IID, iid);
    protobuf_text(&perfetto->interned, INTERNED_TEXT, text);
    protobuf_close(&perfetto->interned, entry);
}
