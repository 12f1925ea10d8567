/* Asks the driver what memory an address is in. */
#include "opal/mca/accelerator/cuda/locate.h"

#include "opal/mca/accelerator/cuda/pin.h"
#include "opal/mca/accelerator/module.h"
#include "opal/mca/accelerator/order.h"
#include "opal/util/lock.h"

/* The driver writes one byte of some flags and four of others, so all start as zero. */
struct pointer_facts {
    CUcontext context;
    unsigned type, managed, exportable;
    int ordinal;
    unsigned long long id;
    CUdeviceptr base;
    size_t size;
};

static CUresult ask(uintptr_t address, struct pointer_facts *facts)
{
    static CUpointer_attribute questions[] = {
        CU_POINTER_ATTRIBUTE_CONTEXT,          CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        CU_POINTER_ATTRIBUTE_IS_MANAGED,       CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,   CU_POINTER_ATTRIBUTE_BUFFER_ID,
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE,
    };
    void *answers[] = {(void *) &facts->context, &facts->type, &facts->managed, &facts->exportable,
                       &facts->ordinal,          &facts->id,   &facts->base,    &facts->size};
    return cu.cuPointerGetAttributes(OPAL_COUNT_OF(questions), questions, answers, address);
}

static bool means_no_cuda(CUresult result)
{
    return result == CUDA_ERROR_NOT_INITIALIZED || result == CUDA_ERROR_DEINITIALIZED ||
           result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY;
}

CUresult cuda_allocation_id(uintptr_t address, uint64_t *id)
{
    CUpointer_attribute question = CU_POINTER_ATTRIBUTE_BUFFER_ID;
    void *answer = id;
    *id = 0;
    return cu.cuPointerGetAttributes(1, &question, &answer, address);
}

bool cuda_allocation_is_gone(uintptr_t address, uint64_t id)
{
    uint64_t found;
    CUresult result = cuda_allocation_id(address, &found);
    return result ? means_no_cuda(result) : found != id;
}

/* Pinned memory has a second address for the device if it is write-combined, and on some systems
 * if it was registered. A program may pass either. The driver answers for the current context. */
static void describe_pinned(uintptr_t address, opal_memory_t *memory)
{
    CUpointer_attribute questions[] = {CU_POINTER_ATTRIBUTE_HOST_POINTER,
                                       CU_POINTER_ATTRIBUTE_DEVICE_POINTER};
    uintptr_t on_host = 0;
    uintptr_t on_device = 0;
    void *answers[] = {&on_host, &on_device};
    cu.cuPointerGetAttributes(OPAL_COUNT_OF(questions), questions, answers, address);
    if (on_host && on_host != address) {
        memory->kind = OPAL_MEMORY_DEVICE;
        return;
    }
    memory->kind = OPAL_MEMORY_PINNED;
    memory->device_offset = 0;
    if (on_device == address && memory->context->uses_host_addresses) {
        return;
    }
    cuda_visit_t visit;
    CUresult result = cuda_enter(memory->context, &visit);
    if (!result) {
        result = cuda_device_offset((void *) address, &memory->device_offset);
        cuda_leave(&visit);
    }
    memory->kind = result ? OPAL_MEMORY_HOST : OPAL_MEMORY_PINNED;
}

uint32_t cuda_contextless_traits(uintptr_t address)
{
    CUpointer_attribute questions[] = {CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE,
                                       CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES};
    CUmemoryPool pool = NULL;
    uint64_t handle_types = 0;
    void *answers[] = {(void *) &pool, &handle_types};
    cu.cuPointerGetAttributes(OPAL_COUNT_OF(questions), questions, answers, address);
    if (pool) {
        return CUDA_POOLED;
    }
    return handle_types & CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR ? CUDA_PIECEWISE : 0;
}

static CUresult describe(uintptr_t address, const struct pointer_facts *facts,
                         opal_memory_t *memory)
{
    CUresult result = facts->context ? cuda_context_find(facts->context, &memory->context)
                                     : cuda_context_for_device(facts->ordinal, &memory->context);
    if (result) {
        return result;
    }
    memory->traits = facts->context ? 0 : CUDA_CONTEXTLESS;
    memory->allocation_id = facts->id;
    memory->allocation_base = facts->base;
    memory->allocation_size = facts->size;
    if (facts->managed) {
        memory->kind = OPAL_MEMORY_MANAGED;
    } else if (facts->type == CU_MEMORYTYPE_HOST) {
        describe_pinned(address, memory);
    } else {
        memory->kind = OPAL_MEMORY_DEVICE;
        memory->traits |= facts->exportable ? CUDA_EXPORTABLE : cuda_contextless_traits(address);
    }
    return CUDA_SUCCESS;
}

/* To fail the call here would leave its peers waiting. Every copy of this memory fails instead, and
 * the protocols tell them. */
static OPAL_COLD void describe_failure(CUresult result, opal_memory_t *memory)
{
    *memory = (opal_memory_t){.kind = OPAL_MEMORY_DEVICE,
                              .context = cuda_context_unreachable(result),
                              .allocation_size = SIZE_MAX};
}

static int ask_driver(uintptr_t address, opal_memory_t *memory)
{
    memory->kind = OPAL_MEMORY_HOST;
    if (!cu.cuPointerGetAttributes && !cuda_driver_is_loaded()) {
        return OPAL_SUCCESS;
    }
    struct pointer_facts facts = {0};
    CUresult result = ask(address, &facts);
    if (result) {
        if (!means_no_cuda(result) && !opal_address_is_readable(address)) {
            describe_failure(result, memory);
        }
        return OPAL_SUCCESS;
    }
    bool on_device = facts.managed || facts.type == CU_MEMORYTYPE_DEVICE;
    opal_reason_t why;
    if (on_device && !cuda_driver_is_complete(&why)) {
        return opal_fail(OPAL_ERR_DEVICE, "the buffer is in GPU memory, but %s", why.text);
    }
    bool is_pinned = facts.type == CU_MEMORYTYPE_HOST && facts.context && !cu.missing;
    result = on_device || is_pinned ? describe(address, &facts, memory) : CUDA_SUCCESS;
    if (result) {
        describe_failure(result, memory);
    }
    return OPAL_SUCCESS;
}

/* The buffers of one MPI_Startall, or of calls between which the thread stays in the library,
 * mostly share an allocation. It is remembered until the next iteration of progress. Before that,
 * what was started on it cannot have ended, so no other thread may free it either. */
static opal_memory_t recent;

void cuda_locate_afresh(void)
{
    recent.allocation_size = 0;
}

static void end_burst(OPAL_UNUSED opal_callback_t *callback)
{
    cuda_locate_afresh();
}

/* The pieces of a range that the program has mapped have an id each, so those are not kept. */
int cuda_locate(uintptr_t address, opal_memory_t *memory)
{
    static opal_callback_t end_of_iteration = {.run = end_burst};
    opal_order_t *call = opal_order_shared;
    if (!call && !opal_has_stayed) {
        return ask_driver(address, memory);
    }
    if (call && !call->has_located) {
        call->has_located = true;
        cuda_locate_afresh();
    }
    if (address - recent.allocation_base < recent.allocation_size) {
        *memory = recent;
        return OPAL_SUCCESS;
    }
    int error = ask_driver(address, memory);
    if (!error && memory->kind == OPAL_MEMORY_DEVICE &&
        memory->traits & (CUDA_EXPORTABLE | CUDA_POOLED)) {
        recent = *memory;
        opal_defer(&end_of_iteration);
    }
    return error;
}
