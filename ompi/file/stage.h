/* The user's buffer as a stream of bytes in the file's representation, in host memory.
 *
 * The stream is taken or given in order, in steps of any length. A stage holds memory for one step,
 * and none if the buffer can be used as it is. Converting may let go of the lock.
 */
#pragma once

#include "ompi/file/representation.h"

typedef struct ompi_stage {
    opal_buffer_t items;
    ompi_datatype_t *datatype;
    ompi_representation_t *representation;
    bool converts;
    size_t native_done; /* packed bytes of the items that have passed */

    /* private */
    size_t elements_done;
    opal_buffer_t memory;
    size_t held, spent; /* bytes in `memory` in the file's form, and those of them already taken */
} ompi_stage_t;

/* References the datatype. */
void ompi_stage_open(ompi_stage_t *stage, const opal_buffer_t *items, ompi_datatype_t *datatype,
                     ompi_representation_t *representation, bool writes);
void ompi_stage_close(ompi_stage_t *stage);

/* Whether steps need no memory, so that they may be of any length. */
bool ompi_stage_is_direct(const ompi_stage_t *stage);

/* For writing: the next bytes, which stay there until the next call. */
int ompi_stage_take(ompi_stage_t *stage, size_t bytes, char **data);

/* For reading: where the next bytes go, and then how many of them came. */
int ompi_stage_room(ompi_stage_t *stage, size_t bytes, char **data);
int ompi_stage_give(ompi_stage_t *stage, size_t bytes);
