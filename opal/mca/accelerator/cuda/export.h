/* Describes device buffers for other processes, and revokes those that have been freed. */
#pragma once

#include "opal/mca/accelerator/cuda/catalogue.h"

/* As opal_buffer_share. */
bool cuda_share(const opal_buffer_t *buffer, opal_shared_buffer_t *shared, opal_reason_t *why);

bool cuda_is_own_catalogue(opal_sm_key_t key);
void cuda_exports_close(void);
