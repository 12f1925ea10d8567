/* Finds positions in the part of a file that an access touches. */
#include "ompi/file/region.h"

#include "opal/datatype/layout_seek.h"

static int64_t position_of(const ompi_region_t *region, size_t byte)
{
    return region->origin + opal_layout_seek(region->layout, region->offset + byte).displacement;
}

ompi_region_t ompi_region_take(ompi_region_t *region, size_t bytes)
{
    ompi_region_t taken = *region;
    taken.bytes = bytes;
    region->offset += bytes;
    region->bytes -= bytes;
    return taken;
}

int64_t ompi_region_start(const ompi_region_t *region)
{
    return position_of(region, 0);
}

bool ompi_region_ascends(const ompi_region_t *region)
{
    const opal_layout_t *layout = region->layout;
    if (!region->bytes) {
        return true;
    }
    bool is_in_one_item = region->offset % layout->size + region->bytes <= layout->size;
    return layout->ascending &&
           (is_in_one_item || layout->extent >= layout->true_end - layout->true_low);
}

int64_t ompi_region_end(const ompi_region_t *region)
{
    return position_of(region, region->bytes - 1) + 1;
}

size_t ompi_region_before(const ompi_region_t *region, int64_t position)
{
    size_t low = 0;
    size_t high = region->bytes;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (position_of(region, middle) < position) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

opal_buffer_t ompi_region_in_memory(const ompi_region_t *region, const void *copy, int64_t position)
{
    return (opal_buffer_t){
        .address = (void *) ((uintptr_t) copy + (uintptr_t) (region->origin - position)),
        .count = (region->offset + region->bytes) / region->layout->size + 1,
        .layout = region->layout};
}
