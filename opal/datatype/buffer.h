/* A buffer as it travels inside the library: address, count, layout and kind of memory. */
#pragma once

#include "opal/datatype/layout.h"

typedef enum opal_memory_kind {
    OPAL_MEMORY_HOST,
    OPAL_MEMORY_PINNED,  /* host memory that a device can reach too */
    OPAL_MEMORY_MANAGED, /* moves between host and device; treated as the device's */
    OPAL_MEMORY_DEVICE,
    OPAL_MEMORY_MIXED, /* pieces in several allocations, not all on the host */
} opal_memory_kind_t;

/* Only `kind` is set for OPAL_MEMORY_HOST. The rest is the accelerator's. */
typedef struct opal_memory {
    opal_memory_kind_t kind;
    uint32_t traits;
    struct opal_device_context *context;
    union {
        uint64_t allocation_id;
        uint64_t device_offset; /* of pinned memory: from the host's address to the device's */
    };
    uintptr_t allocation_base;
    size_t allocation_size;
} opal_memory_t;

/* A value: copy it freely. It holds no reference to its layout, so its user does. */
typedef struct opal_buffer {
    void *address;
    size_t count;
    const opal_layout_t *layout;
    opal_memory_t memory;
} opal_buffer_t;

/* Points at a word that is zero for as long as this process can have no device memory. The
 * accelerator aims it. */
extern const volatile uintptr_t *opal_device_tripwire;

int opal_buffer_locate(opal_buffer_t *buffer);

/* Asks the accelerator what memory this is, once, at the first real byte. Refuses a buffer that
 * runs past the end of its device allocation. An empty buffer counts as host memory. */
static inline int opal_buffer_classify(opal_buffer_t *buffer)
{
    buffer->memory.kind = OPAL_MEMORY_HOST;
    return *opal_device_tripwire ? opal_buffer_locate(buffer) : 0;
}

static inline int opal_buffer_init(opal_buffer_t *buffer, const void *address, size_t count,
                                   const opal_layout_t *layout)
{
    buffer->address = (void *) address;
    buffer->count = count;
    buffer->layout = layout;
    return opal_buffer_classify(buffer);
}

/* Bytes of the library's own host memory. */
static inline opal_buffer_t opal_buffer_host(const void *address, size_t bytes)
{
    return (opal_buffer_t){
        .address = (void *) address, .count = bytes, .layout = opal_layout_bytes};
}

/* Other items in the same memory, `displacement` bytes on. Nothing is classified again. */
static inline opal_buffer_t opal_buffer_part(const opal_buffer_t *whole, ptrdiff_t displacement,
                                             size_t count, const opal_layout_t *layout)
{
    return (opal_buffer_t){.address = (void *) ((uintptr_t) whole->address + displacement),
                           .count = count,
                           .layout = layout,
                           .memory = whole->memory};
}

static inline size_t opal_buffer_bytes(const opal_buffer_t *buffer)
{
    return buffer->count * buffer->layout->size;
}

/* Whether the CPU may touch it. */
static inline bool opal_buffer_on_host(const opal_buffer_t *buffer)
{
    return buffer->memory.kind <= OPAL_MEMORY_PINNED;
}

static inline bool opal_buffer_is_contiguous(const opal_buffer_t *buffer)
{
    return buffer->layout->dense || (buffer->layout->one_piece && buffer->count <= 1);
}

/* Whether it is one run of bytes that the CPU may touch. */
static inline bool opal_buffer_is_plain_host(const opal_buffer_t *buffer)
{
    return opal_buffer_on_host(buffer) && opal_buffer_is_contiguous(buffer);
}

/* The address by which kernels and stream operations know a byte of a buffer that is pinned or on a
 * device. Copies by the driver take the host's. */
static inline uint64_t opal_device_address(const opal_buffer_t *buffer, const void *byte)
{
    return (uintptr_t) byte +
           (buffer->memory.kind == OPAL_MEMORY_PINNED ? buffer->memory.device_offset : 0);
}

static inline char *opal_buffer_first_byte(const opal_buffer_t *buffer)
{
    return (char *) ((uintptr_t) buffer->address + buffer->layout->first);
}
