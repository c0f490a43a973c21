/* The _ptsz and _ptds forms. */
#define CUDA_API_PER_THREAD_DEFAULT_STREAM 1
#include "test/double/driver/stream_api.c" // NOLINT(bugprone-suspicious-include)
