/* Makes layouts out of other layouts.
 *
 * The result depends on where the bytes are more than on how they were described: neighbours are
 * joined, and regular displacements become strides. It copies what it needs of its ingredients,
 * and starts with one reference. The caller has checked that its bounds and size do not overflow.
 */
#pragma once

#include "opal/datatype/layout.h"

typedef struct opal_layout_builder opal_layout_builder_t;

opal_layout_builder_t *opal_layout_begin(void);

/* Appends `count` items, `stride` bytes apart. `item` must last until opal_layout_finish. */
void opal_layout_add(opal_layout_builder_t *builder, ptrdiff_t displacement, size_t count,
                     ptrdiff_t stride, const opal_layout_t *item);

/* Frees the builder. */
const opal_layout_t *opal_layout_finish(opal_layout_builder_t *builder, ptrdiff_t extent);
