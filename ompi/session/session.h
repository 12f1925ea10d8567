/* Sessions. Each holds the instance open until it is finalized. */
#pragma once

#include "ompi/object/object.h"

struct ompi_session {
    ompi_scope_t scope;
    struct ompi_bsend *bsend; /* the attached buffer, or NULL */
    ompi_info_t *hints;
};
