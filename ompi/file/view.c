/* Checks file views, and maps offsets through them. */
#include "ompi/file/view.h"

#include <inttypes.h>
#include <string.h>

static int check_types(const ompi_view_t *view, bool for_writing)
{
    const opal_layout_t *layout = view->tile->layout;
    if (!view->etype_size) {
        return opal_fail(MPI_ERR_TYPE, "etype has no data");
    }
    if (layout->size % view->etype_size) {
        return opal_fail(MPI_ERR_TYPE,
                         "filetype has %zu bytes, which is no multiple of the %zu of etype",
                         layout->size, view->etype_size);
    }
    if (layout->true_low < 0) {
        return opal_fail(MPI_ERR_IO, "filetype has the negative displacement %td",
                         layout->true_low);
    }
    if (layout->true_low < layout->first) {
        return opal_fail(MPI_ERR_IO, "filetype goes back from displacement %td to %td",
                         layout->first, layout->true_low);
    }
    if (for_writing && !layout->ascending) {
        return opal_fail(MPI_ERR_IO, "filetype has displacements that overlap or go backwards, "
                                     "and the file is open for writing");
    }
    return MPI_SUCCESS;
}

int ompi_view_init(ompi_view_t *view, ompi_datatype_t *etype, ompi_datatype_t *filetype,
                   const char *representation, bool for_writing)
{
    *view = (ompi_view_t){.etype = etype, .filetype = filetype};
    ompi_retain(etype);
    ompi_retain(filetype);
    ompi_datatype_t *unit = NULL;
    int error = ompi_representation_find(representation, &view->representation);
    error =
        error ? error : ompi_representation_translate(view->representation, filetype, &view->tile);
    error = error ? error : ompi_representation_translate(view->representation, etype, &unit);
    if (error) {
        return error;
    }
    view->etype_size = unit->size;
    view->etype_extent = unit->extent;
    ompi_release(unit);
    return check_types(view, for_writing);
}

void ompi_view_finish(ompi_view_t *view)
{
    ompi_release(view->etype);
    ompi_release(view->filetype);
    ompi_release(view->tile);
    *view = (ompi_view_t){0};
}

/* Whether the tiles up to a packed offset all lie at positions that a file can have. */
static bool is_reachable(const ompi_view_t *view, __int128 packed_end)
{
    const opal_layout_t *layout = view->tile->layout;
    if (packed_end > INT64_MAX) {
        return false;
    }
    __int128 last_tile =
        view->displacement + (packed_end - 1) / (__int128) layout->size * layout->extent;
    return last_tile + layout->true_low >= 0 && last_tile + layout->true_end <= INT64_MAX &&
           view->displacement <= INT64_MAX - layout->true_end;
}

int ompi_view_region(const ompi_view_t *view, MPI_Offset offset, MPI_Offset etypes,
                     ompi_region_t *region)
{
    *region = (ompi_region_t){.layout = view->tile->layout, .origin = view->displacement};
    if (!etypes) {
        return MPI_SUCCESS;
    }
    if (!view->tile->size) {
        return opal_fail(MPI_ERR_TYPE, "the filetype of the view has no data");
    }
    if (!is_reachable(view, ((__int128) offset + etypes) * view->etype_size)) {
        return opal_fail(MPI_ERR_ARG,
                         "offset is %" PRId64 ", and %" PRId64
                         " etypes from there lie outside any file",
                         offset, etypes);
    }
    region->offset = (size_t) offset * view->etype_size;
    region->bytes = (size_t) etypes * view->etype_size;
    return MPI_SUCCESS;
}

MPI_Offset ompi_view_end(const ompi_view_t *view, MPI_Offset size)
{
    const opal_layout_t *layout = view->tile->layout;
    if (!layout->size || size <= view->displacement) {
        return 0;
    }
    __int128 tiles = layout->extent > 0 ? (size - view->displacement) / layout->extent + 1 : 1;
    __int128 bytes = tiles * layout->size;
    ompi_region_t all = {layout, view->displacement, 0,
                         bytes < INT64_MAX ? (size_t) bytes : INT64_MAX};
    return (MPI_Offset) ((ompi_region_before(&all, size) + view->etype_size - 1) /
                         view->etype_size);
}

int ompi_view_byte_offset(const ompi_view_t *view, MPI_Offset offset, MPI_Offset *position)
{
    ompi_region_t region;
    int error = ompi_view_region(view, offset, view->tile->size ? 1 : 0, &region);
    if (!error) {
        *position = region.bytes ? ompi_region_start(&region) : view->displacement;
    }
    return error;
}

int ompi_view_type_extent(const ompi_view_t *view, ompi_datatype_t *datatype, MPI_Count *extent)
{
    ompi_datatype_t *translation;
    int error = ompi_representation_translate(view->representation, datatype, &translation);
    if (!error) {
        *extent = translation->extent;
        ompi_release(translation);
    }
    return error;
}

int ompi_view_get(const ompi_view_t *view, MPI_Offset *displacement, MPI_Datatype *etype,
                  MPI_Datatype *filetype, char *representation)
{
    *displacement = view->displacement;
    *etype = ompi_datatype_hand_out(view->etype);
    *filetype = ompi_datatype_hand_out(view->filetype);
    memcpy(representation, view->representation->name, strlen(view->representation->name) + 1);
    return MPI_SUCCESS;
}
