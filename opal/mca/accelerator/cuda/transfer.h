/* Chooses how each copy and reduction runs on the GPU. All are as in opal_accelerator_t. */
#pragma once

#include "opal/mca/accelerator/module.h"

bool cuda_copy(const opal_copy_t *copy, opal_work_t *work);
bool cuda_can_reduce(const opal_reduce_t *reduce, const opal_buffer_t *near, opal_reason_t *why);
bool cuda_can_reach(const opal_buffer_t *near, const opal_buffer_t *buffer);
void cuda_reduce(const opal_reduce_t *reduce, const opal_buffer_t *near, opal_work_t *work);

/* As opal_device_stages_freely. */
bool cuda_stages_freely(const opal_buffer_t *buffer);
