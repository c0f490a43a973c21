/* An NVTX tool that prints each call in the default domain on stdout, and spoils errno as a real one may. */
#define NVTX_NO_IMPL
#include <errno.h>
#include <inttypes.h>
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <unistd.h>

#define FIRST_RANGE_ID 7000 /* unlike any of zprof's own */

static void print_event(const char *call, const nvtxEventAttributes_t *event)
{
    if (event->colorType == NVTX_COLOR_ARGB)
        dprintf(STDOUT_FILENO, "%s %s #%08x\n", call, event->message.ascii, event->color);
    else
        dprintf(STDOUT_FILENO, "%s %s\n", call, event->message.ascii);
    errno = EIO;
}

static void mark(const nvtxEventAttributes_t *event)
{
    print_event("mark", event);
}

static int push(const nvtxEventAttributes_t *event)
{
    print_event("push", event);
    return 0;
}

static int push_text(const char *text)
{
    return push(&(nvtxEventAttributes_t){.message.ascii = text});
}

static int pop(void)
{
    dprintf(STDOUT_FILENO, "pop\n");
    return 0;
}

static nvtxRangeId_t start_range(const nvtxEventAttributes_t *event)
{
    static nvtxRangeId_t next = FIRST_RANGE_ID;
    print_event("start", event);
    return next++;
}

static void end_range(nvtxRangeId_t id)
{
    dprintf(STDOUT_FILENO, "end %" PRIu64 "\n", id);
}

static void name_thread(uint32_t tid, const char *name)
{
    dprintf(STDOUT_FILENO, "name %s %s\n", (pid_t)tid == gettid() ? "this thread" : "another thread", name);
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_export_table)
{
    const NvtxExportTableCallbacks *callbacks = get_export_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable table;
    unsigned size;
    if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size))
        return 0;
    *table[NVTX_CBID_CORE_MarkEx] = (NvtxFunctionPointer)mark;
    *table[NVTX_CBID_CORE_RangePushEx] = (NvtxFunctionPointer)push;
    *table[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)push_text;
    *table[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)pop;
    *table[NVTX_CBID_CORE_RangeStartEx] = (NvtxFunctionPointer)start_range;
    *table[NVTX_CBID_CORE_RangeEnd] = (NvtxFunctionPointer)end_range;
    *table[NVTX_CBID_CORE_NameOsThreadA] = (NvtxFunctionPointer)name_thread;
    return 1;
}
