/* Virtual memory management: reservations, physical allocations and the mappings between them. */
#include "test/standin/driver.h"

#include <sys/mman.h>
#include <unistd.h>

/* The CPU's view is reserved whole too, so that adjoining mappings adjoin there. */
static struct reservation {
    struct reservation *next;
    uintptr_t base;
    size_t size;
    char *unaligned, *view;
} * reservations;

/* What an allocation handle stands for, and what its exported descriptor holds. */
struct physical {
    uint64_t node;
    block_t block;
    CUmemAllocationHandleType handle_types;
};

static void destroy_physical(void *object)
{
    block_release(&((struct physical *) object)->block);
    free(object);
}

static const handle_kind_t physical_kind = {"physical allocation", destroy_physical};

/* Takes over a hold on the block. */
static CUmemGenericAllocationHandle new_physical(block_t block, CUmemAllocationHandleType types)
{
    struct physical *physical = driver_alloc(sizeof *physical);
    *physical = (struct physical){.node = node_id(), .block = block, .handle_types = types};
    return (uintptr_t) handle_new(&physical_kind, NULL, physical);
}

static const struct physical *physical_of(CUmemGenericAllocationHandle handle)
{
    return handle_object(&physical_kind, (void *) (uintptr_t) handle);
}

static struct reservation **reservation_at(uintptr_t address)
{
    struct reservation **link = &reservations;
    while (*link && address - (*link)->base >= (*link)->size) {
        link = &(*link)->next;
    }
    return link;
}

/* Whether a range is exactly some whole mappings. */
static bool is_mapped(uintptr_t address, size_t size)
{
    uintptr_t end = address + size;
    while (address < end) {
        const region_t *region = region_at(address);
        if (!region || region->kind != REGION_MAPPING || region->base != address) {
            return false;
        }
        address += region->size;
    }
    return size > 0 && address == end;
}

DRIVER_CALL(cuMemGetAllocationGranularity, NEEDS_INIT,
            (size_t * granularity, const CUmemAllocationProp *properties,
             CUmemAllocationGranularity_flags option),
            (granularity, properties, option))
{
    (void) option;
    *granularity = GRANULE;
    return device_is_valid(properties->location.id) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

DRIVER_CALL(cuMemAddressReserve, NEEDS_INIT,
            (CUdeviceptr * address, size_t size, size_t alignment, CUdeviceptr hint,
             unsigned long long flags),
            (address, size, alignment, hint, flags))
{
    (void) hint;
    if (size == 0 || size % GRANULE || alignment > GRANULE || flags) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    char *unaligned = region_reserve(NULL, 2 * size + GRANULE);
    if (!unaligned) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    char *base = unaligned + -(uintptr_t) unaligned % GRANULE;
    struct reservation *reservation = driver_alloc(sizeof *reservation);
    *reservation = (struct reservation){.next = reservations,
                                        .base = (uintptr_t) base,
                                        .size = size,
                                        .unaligned = unaligned,
                                        .view = base + size};
    reservations = reservation;
    *address = reservation->base;
    return CUDA_SUCCESS;
}

DRIVER_CALL(cuMemAddressFree, NEEDS_INIT, (CUdeviceptr address, size_t size), (address, size))
{
    struct reservation **link = reservation_at(address);
    struct reservation *reservation = *link;
    if (!reservation || reservation->base != address || reservation->size != size ||
        region_overlaps(address, size)) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    *link = reservation->next;
    munmap(reservation->unaligned, 2 * size + GRANULE);
    free(reservation);
    return CUDA_SUCCESS;
}

DRIVER_CALL(cuMemCreate, NEEDS_INIT,
            (CUmemGenericAllocationHandle * handle, size_t size,
             const CUmemAllocationProp *properties, unsigned long long flags),
            (handle, size, properties, flags))
{
    if (size == 0 || size % GRANULE || flags ||
        properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (!device_is_valid(properties->location.id)) {
        return CUDA_ERROR_INVALID_DEVICE;
    }
    block_t block;
    if (!block_create(device_physical(properties->location.id), size, &block)) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *handle = new_physical(block, properties->requestedHandleTypes);
    return CUDA_SUCCESS;
}

DRIVER_CALL(cuMemRelease, NEEDS_INIT, (CUmemGenericAllocationHandle handle), (handle))
{
    handle_destroy(&physical_kind, (void *) (uintptr_t) handle);
    return CUDA_SUCCESS;
}

DRIVER_CALL(cuMemMap, NEEDS_INIT,
            (CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
             unsigned long long flags),
            (address, size, offset, handle, flags))
{
    const struct physical *physical = physical_of(handle);
    const struct reservation *reservation = *reservation_at(address);
    if (offset || size != physical->block.size) {
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    if (flags || !reservation || address % GRANULE || region_overlaps(address, size) ||
        address + size > reservation->base + reservation->size) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    block_hold(&physical->block);
    region_add((region_t){
        .kind = REGION_MAPPING,
        .base = address,
        .size = size,
        .view = block_map(&physical->block, reservation->view + (address - reservation->base)),
        .device = device_ordinal(physical->block.physical_device),
        .block = physical->block,
        .reservation = reservation->base,
        .reservation_size = reservation->size,
        .handle_types = physical->handle_types,
    });
    return CUDA_SUCCESS;
}

DRIVER_CALL(cuMemUnmap, NEEDS_INIT, (CUdeviceptr address, size_t size), (address, size))
{
    if (!is_mapped(address, size)) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    for (uintptr_t next = address; next < address + size;) {
        region_t *region = region_at(next);
        next += region->size;
        region_remove(region);
    }
    return CUDA_SUCCESS;
}

static CUresult set_access(region_t *region, const CUmemAccessDesc *access)
{
    CUdevice device = access->location.id;
    if (!device_is_valid(device) || !device_can_reach(device, region->device)) {
        return CUDA_ERROR_INVALID_DEVICE;
    }
    region->accessors &= ~(1U << device);
    region->accessors |= (unsigned) (access->flags != CU_MEM_ACCESS_FLAGS_PROT_NONE) << device;
    return CUDA_SUCCESS;
}

DRIVER_CALL(cuMemSetAccess, NEEDS_INIT,
            (CUdeviceptr address, size_t size, const CUmemAccessDesc *accesses, size_t count),
            (address, size, accesses, count))
{
    CUresult result = is_mapped(address, size) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    for (uintptr_t next = address; next < address + size && !result;) {
        region_t *region = region_at(next);
        next += region->size;
        for (size_t i = 0; i < count && !result; i++) {
            result = set_access(region, &accesses[i]);
        }
    }
    return result;
}

DRIVER_CALL(cuMemRetainAllocationHandle, NEEDS_INIT,
            (CUmemGenericAllocationHandle * handle, void *address), (handle, address))
{
    const region_t *region = region_at((uintptr_t) address);
    if (!region || region->kind != REGION_MAPPING) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    block_hold(&region->block);
    *handle = new_physical(region->block, region->handle_types);
    return CUDA_SUCCESS;
}

DRIVER_CALL(cuMemGetAllocationPropertiesFromHandle, NEEDS_INIT,
            (CUmemAllocationProp * properties, CUmemGenericAllocationHandle handle),
            (properties, handle))
{
    const struct physical *physical = physical_of(handle);
    *properties =
        (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                              .requestedHandleTypes = physical->handle_types,
                              .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE,
                                           .id = device_ordinal(physical->block.physical_device)}};
    return CUDA_SUCCESS;
}

/* Unlike the real one, this descriptor does not keep the memory alive by itself. */
DRIVER_CALL(cuMemExportToShareableHandle, NEEDS_INIT,
            (void *shareable, CUmemGenericAllocationHandle handle, CUmemAllocationHandleType type,
             unsigned long long flags),
            (shareable, handle, type, flags))
{
    const struct physical *physical = physical_of(handle);
    if (flags || type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR ||
        !(physical->handle_types & type)) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    int descriptor = memfd_create("exported", MFD_CLOEXEC);
    if (write(descriptor, physical, sizeof *physical) != sizeof *physical) {
        close(descriptor);
        return CUDA_ERROR_OPERATING_SYSTEM;
    }
    *(int *) shareable = descriptor;
    return CUDA_SUCCESS;
}

DRIVER_CALL(cuMemImportFromShareableHandle, NEEDS_INIT,
            (CUmemGenericAllocationHandle * handle, void *shareable,
             CUmemAllocationHandleType type),
            (handle, shareable, type))
{
    struct physical physical;
    if (type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR ||
        pread((int) (intptr_t) shareable, &physical, sizeof physical, 0) != sizeof physical ||
        physical.node != node_id()) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (device_ordinal(physical.block.physical_device) < 0) {
        return CUDA_ERROR_INVALID_DEVICE;
    }
    if (!block_hold(&physical.block)) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    *handle = new_physical(physical.block, physical.handle_types);
    return CUDA_SUCCESS;
}
