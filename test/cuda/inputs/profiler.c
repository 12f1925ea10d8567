/* Attaches to NVTX as a profiler does, and prints each range. */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>

static int NVTX_API push(const char *name)
{
    return printf("push %s\n", name);
}

static int NVTX_API pop(void)
{
    return printf("pop\n");
}

static nvtxRangeId_t NVTX_API start(const char *name)
{
    return (nvtxRangeId_t) printf("start %s\n", name);
}

static void NVTX_API end(nvtxRangeId_t range)
{
    printf("end %d\n", (int) range);
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table)
{
    const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable table;
    unsigned size;
    callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size);
    *table[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer) push;
    *table[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer) pop;
    *table[NVTX_CBID_CORE_RangeStartA] = (NvtxFunctionPointer) start;
    *table[NVTX_CBID_CORE_RangeEnd] = (NvtxFunctionPointer) end;
    return 1;
}
