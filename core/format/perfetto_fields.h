/* The numbers of the fields that zprof writes or reads, by message of Perfetto's perfetto_trace.proto. */
#pragma once

enum { TRACE_PACKET = 1 };

enum { /* TracePacket */
       PACKET_TRUSTED_UID = 3,
       PACKET_CHROME_EVENTS = 5,
       PACKET_CLOCK_SNAPSHOT = 6,
       PACKET_TIMESTAMP = 8,
       PACKET_SEQUENCE_ID = 10,
       PACKET_TRACK_EVENT = 11,
       PACKET_INTERNED_DATA = 12,
       PACKET_SEQUENCE_FLAGS = 13,
       PACKET_STATE_CLEARED = 41, /* the older form of the flag */
       PACKET_COMPRESSED_PACKETS = 50,
       PACKET_CLOCK = 58,
       PACKET_DEFAULTS = 59, /* which has PACKET_CLOCK, and PACKET_TRACK_EVENT with an EVENT_TRACK */
       PACKET_TRACK_DESCRIPTOR = 60,
       PACKET_OBSERVATIONS = 1979, /* zprof's own, in the range that Perfetto leaves to extensions */
};
enum { SEQUENCE_STATE_CLEARED = 1 };
enum { CLOCK_OF_TRACE = 6 }; /* BUILTIN_CLOCK_BOOTTIME, the default */
enum { FIRST_SEQUENCE_CLOCK = 64, LAST_SEQUENCE_CLOCK = 127 };
enum { SNAPSHOT_CLOCK = 1 };                                                 /* ClockSnapshot */
enum { CLOCK_ID = 1, CLOCK_TIMESTAMP, CLOCK_IS_INCREMENTAL, CLOCK_UNIT_NS }; /* ClockSnapshot.Clock */

enum { /* TrackEvent */
       EVENT_CATEGORY_IID = 3,
       EVENT_ANNOTATION = 4,
       EVENT_LEGACY = 6,
       EVENT_TYPE = 9,
       EVENT_NAME_IID = 10,
       EVENT_TRACK = 11,
       EVENT_CATEGORY = 22,
       EVENT_NAME = 23,
       EVENT_COUNTER_INTEGER = 30,
       EVENT_COUNTER_DOUBLE = 44,
};
enum event_type { TYPE_SLICE_BEGIN = 1, TYPE_SLICE_END, TYPE_INSTANT, TYPE_COUNTER };

enum { /* TrackEvent.LegacyEvent */
       LEGACY_PHASE = 2,
       LEGACY_UNSCOPED_ID = 6,
       LEGACY_LOCAL_ID = 10,
       LEGACY_BIND_TO_ENCLOSING = 12,
};

enum { /* DebugAnnotation */
       ANNOTATION_NAME_IID = 1,
       ANNOTATION_BOOL = 2,
       ANNOTATION_UNSIGNED = 3,
       ANNOTATION_SIGNED = 4,
       ANNOTATION_DOUBLE = 5,
       ANNOTATION_STRING = 6,
       ANNOTATION_NAME = 10,
       ANNOTATION_ARRAY_VALUE = 12,
       ANNOTATION_STRING_IID = 17,
};

enum { /* InternedData, and the two fields of each entry */
       INTERNED_CATEGORY = 1,
       INTERNED_EVENT_NAME = 2,
       INTERNED_ANNOTATION_NAME = 3,
       INTERNED_ANNOTATION_STRING = 29,
};
enum { INTERNED_IID = 1, INTERNED_TEXT = 2 };

enum { /* TrackDescriptor */
       TRACK_UUID = 1,
       TRACK_NAME = 2,
       TRACK_PROCESS = 3,
       TRACK_THREAD = 4,
       TRACK_PARENT = 5,
       TRACK_COUNTER = 8,
       TRACK_STATIC_NAME = 10,
       TRACK_ORDER_RANK = 12,
       TRACK_PROCESS_ORDERING = 19,
       TRACK_THREAD_ORDERING = 20,
};
enum { ORDERING_EXPLICIT = 1 };

enum { PROCESS_PID = 1, PROCESS_SORT_INDEX = 3, PROCESS_NAME = 6 };              /* ProcessDescriptor */
enum { THREAD_PID = 1, THREAD_TID = 2, THREAD_SORT_INDEX = 3, THREAD_NAME = 5 }; /* ThreadDescriptor */
enum { BUNDLE_METADATA = 2 };                                                    /* ChromeEventBundle */
enum { METADATA_NAME = 1, METADATA_JSON = 5 };                                   /* ChromeMetadata */
