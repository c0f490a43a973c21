/* A stand-in that calls observers by C++'s own conventions. test/real has the real releases. */
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <vector>

namespace at
{
struct ObserverContext {
    virtual ~ObserverContext() = default;
};

struct RecordFunction;

struct RecordFunctionCallback {
    std::unique_ptr<ObserverContext> (*start)(const RecordFunction &);
    void (*end)(const RecordFunction &, ObserverContext *);
    double probability;
    bool scopes[10], needs[3];
};

static std::vector<RecordFunctionCallback> observers;

uint64_t addGlobalCallback(RecordFunctionCallback observer)
{
    observers.push_back(observer);
    return observers.size();
}

struct RecordFunction {
    const char *text;
    bool is_asynchronous;
    const RecordFunctionCallback *observer;
    std::unique_ptr<ObserverContext> context;
    char unused[176];
    const void *inputs; /* where the real one has them */
    size_t input_count;
    const char *name() const;
    bool isAsync() const;
};

const char *RecordFunction::name() const
{
    return text;
}

bool RecordFunction::isAsync() const
{
    return is_asynchronous;
}
} // namespace at

namespace c10
{
struct Device {
    int8_t type, index;
};

static int64_t reported;

void reportMemoryUsageToProfiler(void *, int64_t bytes, size_t, size_t, Device)
{
    reported += bytes;
}

void reportOutOfMemoryToProfiler(int64_t, size_t, size_t, Device)
{
}
} // namespace c10

/* As the allocator of GPU 1 does. An address of 0 fails, and negative bytes are freed. */
extern "C" int64_t allocate(void *address, int64_t bytes)
{
    const size_t reserved = 1 << 30;
    if (address)
        c10::reportMemoryUsageToProfiler(address, bytes, c10::reported + bytes, reserved, {1, 1});
    else
        c10::reportOutOfMemoryToProfiler(bytes, c10::reported, reserved, {1, 1});
    return c10::reported;
}

static const char *const log_level = getenv("TORCH_CPP_LOG_LEVEL");

/* For the operations that begin from now on. */
const void *inputs;
size_t input_count;

extern "C" at::RecordFunction *begin(const char *name, int scope, bool is_asynchronous)
{
    auto *operation = new at::RecordFunction{name, is_asynchronous, nullptr, nullptr, {}, inputs, input_count};
    for (const auto &observer : at::observers) {
        if (observer.scopes[scope]) {
            operation->observer = &observer;
            operation->context = observer.start(*operation);
        }
    }
    return operation;
}

extern "C" void end(at::RecordFunction *operation)
{
    if (operation->observer)
        operation->observer->end(*operation, operation->context.get());
    delete operation;
}
