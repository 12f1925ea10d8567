/* Converts packed data between this machine's representation and the standard's external32. */
#pragma once

#include "ompi/datatype/datatype.h"

/* Host memory on both sides, which does not overlap. External32 is never the longer one. */
typedef struct ompi_conversion {
    char *native, *external;
    size_t native_bytes, external_bytes;
} ompi_conversion_t;

/* These convert as many whole elements as fit on both sides, and set the two lengths to what was
 * used. `offset` is the place of `native` among the packed bytes of items of the datatype. */
void ompi_external32_encode(ompi_datatype_t *datatype, size_t offset,
                            ompi_conversion_t *conversion);
void ompi_external32_decode(ompi_datatype_t *datatype, size_t offset,
                            ompi_conversion_t *conversion);
