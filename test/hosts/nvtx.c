/* A program that knows NVTX and nothing of zprof. It links a library that has an NVTX instance of its own. */
#include "test/hosts/scenario.h"

#include <nvtx3/nvToolsExt.h>

int library_push(const char *name);

static nvtxEventAttributes_t event(const char *name)
{
    return (nvtxEventAttributes_t){.version = NVTX_VERSION,
                                   .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                   .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                   .message.ascii = name};
}

static void forms(void)
{
    nvtxNameOsThreadW(gettid(), L"haupt-ü");
    nvtxNameCategoryA(7, "physics");
    CHECK(nvtxRangePushA("narrow") == 0 && nvtxRangePushW(L"wide é 漢 \U0001f680 \xd800") == 1);
    nvtxEventAttributes_t rich = event("rich");
    rich.category = 7;
    rich.colorType = NVTX_COLOR_ARGB;
    rich.color = 0xff00ff7f;
    rich.payloadType = NVTX_PAYLOAD_TYPE_INT32;
    rich.payload.iValue = -5;
    CHECK(nvtxRangePushEx(&rich) == 2 && library_push("from library") == 3);
    for (int level = 3; level >= 0; level--)
        CHECK(nvtxRangePop() == level);
    CHECK(nvtxRangePop() < 0);

    nvtxMarkA("mark a");
    nvtxMarkW(L"mark w");
    rich.payloadType = NVTX_PAYLOAD_TYPE_DOUBLE;
    rich.payload.dValue = 0.1;
    rich.category = 8;
    nvtxMarkEx(&rich);
    nvtxMarkEx(NULL);

    rich.payloadType = NVTX_PAYLOAD_TYPE_UNSIGNED_INT64;
    rich.payload.ullValue = UINT64_MAX;
    nvtxRangeId_t ranges[] = {nvtxRangeStartA("range a"), nvtxRangeStartW(L"range w"), nvtxRangeStartEx(&rich)};
    for (int index = 0; index < 3; index++)
        nvtxRangeEnd(ranges[index]);
}

static void domains(void)
{
    nvtxDomainHandle_t solver = nvtxDomainCreateA("solver"), render = nvtxDomainCreateW(L"render");
    nvtxDomainNameCategoryW(solver, 1, L"contact");
    nvtxEventAttributes_t registered = event(NULL), frame = event("frame");
    registered.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    registered.message.registered = nvtxDomainRegisterStringA(solver, "solve");
    registered.category = 1;

    CHECK(nvtxDomainRangePushEx(solver, &registered) == 0 && nvtxDomainRangePushEx(render, &frame) == 0);
    CHECK(nvtxRangePushA("default") == 0 && nvtxRangePop() == 0);
    CHECK(nvtxDomainRangePop(solver) == 0);
    CHECK(nvtxDomainRangePop(solver) < 0);
    CHECK(nvtxDomainRangePushEx(render, &frame) == 1 && nvtxDomainRangePop(render) == 1);
    CHECK(nvtxDomainRangePop(render) == 0);

    registered.message.registered = nvtxDomainRegisterStringW(render, L"drawn");
    nvtxDomainMarkEx(render, &registered);
    nvtxDomainRangeEnd(render, nvtxDomainRangeStartEx(render, &frame));
    nvtxResourceAttributes_t thread = {.version = NVTX_VERSION,
                                       .size = NVTX_RESOURCE_ATTRIB_STRUCT_SIZE,
                                       .identifierType = NVTX_RESOURCE_TYPE_GENERIC_THREAD_NATIVE,
                                       .identifier.ullValue = gettid(),
                                       .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                       .message.ascii = "as a resource"};
    nvtxDomainResourceDestroy(nvtxDomainResourceCreate(render, &thread));
    nvtxDomainDestroy(solver);
}

static void cleared_environment(void)
{
    clearenv();
    nvtxRangePushA("after clearenv");
    nvtxRangePop();
    CHECK(!environ && !getenv("PATH"));
}

SCENARIOS(SCENARIO(forms), SCENARIO(domains), SCENARIO(cleared_environment))
