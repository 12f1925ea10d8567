/* Finds packed bytes in the blocks of a collective call. */

#include "ompi/mca/coll/base/space.h"

#include "opal/util/alloc.h"

static bool continues(const opal_buffer_t *whole, const opal_buffer_t *block)
{
    ptrdiff_t length = (ptrdiff_t) whole->count * whole->layout->extent;
    return block->layout == whole->layout &&
           (uintptr_t) block->address == (uintptr_t) whole->address + (uintptr_t) length &&
           block->memory.kind == whole->memory.kind &&
           (block->memory.kind == OPAL_MEMORY_HOST ||
            block->memory.allocation_id == whole->memory.allocation_id);
}

/* Makes one buffer of all the blocks, if they allow it. */
static bool join(const ompi_coll_side_t *side, opal_buffer_t *whole)
{
    *whole = opal_buffer_host(NULL, 0);
    for (int i = 0; i < side->block_count; i++) {
        const opal_buffer_t *block = &side->blocks[i];
        if (opal_buffer_bytes(block) == 0) {
            continue;
        }
        if (whole->count == 0) {
            *whole = *block;
        } else if (continues(whole, block)) {
            whole->count += block->count;
        } else {
            return false;
        }
    }
    return true;
}

static void open_varied(ompi_space_t *space, const ompi_coll_side_t *side)
{
    size_t count = (size_t) side->block_count;
    size_t *offsets = opal_alloc(count + 1, sizeof(size_t));
    for (size_t i = 0; i < count; i++) {
        offsets[i + 1] = offsets[i] + opal_buffer_bytes(&side->blocks[i]);
    }
    space->partition.offsets = offsets;
    if (!join(side, &space->whole)) {
        space->blocks = opal_duplicate(side->blocks, count, sizeof(opal_buffer_t));
        for (size_t i = 0; i < count; i++) {
            opal_layout_retain(space->blocks[i].layout);
        }
    }
}

void ompi_space_open(ompi_space_t *space, const ompi_coll_side_t *side)
{
    size_t count = (size_t) side->block_count;
    *space = (ompi_space_t){.partition = {.count = side->block_count, .units = count}};
    if (count == 0) {
        space->whole = opal_buffer_host(NULL, 0);
    } else if (side->blocks) {
        open_varied(space, side);
    } else {
        space->partition.unit_bytes = opal_buffer_bytes(&side->first);
        space->whole = side->first;
        space->whole.count *= count;
    }
    opal_layout_retain(space->whole.layout);
}

void ompi_space_close(ompi_space_t *space)
{
    opal_layout_release(space->whole.layout);
    for (int i = 0; space->blocks && i < space->partition.count; i++) {
        opal_layout_release(space->blocks[i].layout);
    }
    free(space->blocks);
    free((void *) space->partition.offsets);
}

const opal_buffer_t *ompi_space_on_device(const ompi_space_t *space)
{
    const opal_buffer_t *parts = space->blocks ? space->blocks : &space->whole;
    int count = space->blocks ? space->partition.count : 1;
    for (int i = 0; i < count; i++) {
        opal_memory_kind_t kind = parts[i].memory.kind;
        if (kind == OPAL_MEMORY_DEVICE || kind == OPAL_MEMORY_MANAGED) {
            return &parts[i];
        }
    }
    return NULL;
}

/* The buffer that holds the byte at `*offset`, which becomes an offset into that buffer. */
static const opal_buffer_t *locate(const ompi_space_t *space, size_t *offset)
{
    if (!space->blocks) {
        return &space->whole;
    }
    const size_t *offsets = space->partition.offsets;
    int low = 0, high = space->partition.count;
    while (high - low > 1) {
        int middle = low + (high - low) / 2;
        if (offsets[middle] <= *offset) {
            low = middle;
        } else {
            high = middle;
        }
    }
    *offset -= offsets[low];
    return &space->blocks[low];
}

bool ompi_space_view(const ompi_space_t *space, ompi_region_t region, opal_buffer_t *view)
{
    if (region.bytes == 0) {
        *view = opal_buffer_host(NULL, 0);
        return true;
    }
    size_t offset = region.offset;
    const opal_buffer_t *buffer = locate(space, &offset);
    const opal_layout_t *layout = buffer->layout;
    if (offset + region.bytes > opal_buffer_bytes(buffer)) {
        return false;
    }
    if (offset % layout->size == 0 && region.bytes % layout->size == 0) {
        ptrdiff_t displacement = (ptrdiff_t) (offset / layout->size) * layout->extent;
        *view = opal_buffer_part(buffer, displacement, region.bytes / layout->size, layout);
        return true;
    }
    if (opal_buffer_is_contiguous(buffer)) {
        ptrdiff_t displacement = layout->first + (ptrdiff_t) offset;
        *view = opal_buffer_part(buffer, displacement, region.bytes, opal_layout_bytes);
        return true;
    }
    return false;
}

void ompi_space_copy(const ompi_space_t *to, size_t to_offset, const ompi_space_t *from,
                     size_t from_offset, size_t bytes, opal_work_t *work)
{
    for (size_t done = 0; done < bytes;) {
        size_t to_at = to_offset + done, from_at = from_offset + done;
        const opal_buffer_t *target = locate(to, &to_at);
        const opal_buffer_t *source = locate(from, &from_at);
        size_t room =
            opal_min_size(opal_buffer_bytes(target) - to_at, opal_buffer_bytes(source) - from_at);
        size_t length = opal_min_size(bytes - done, room);
        opal_copy_start(target, to_at, source, from_at, length, work);
        done += length;
    }
}

size_t ompi_room_for_items(const opal_layout_t *layout, size_t count, ptrdiff_t *origin)
{
    enum { ALIGNMENT = 64 };
    opal_span_t span = opal_layout_span(layout, count);
    ptrdiff_t low = span.low & -(ptrdiff_t) ALIGNMENT;
    *origin = -low;
    /* The op may assign whole items, so there is room for padding after the last. */
    return opal_round_up((size_t) (span.end - low) + 1, ALIGNMENT);
}
