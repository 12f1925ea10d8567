/* Notices when the program loads the CUDA driver. Until then it can have no device memory. */
#pragma once

#define OPAL_CUDA_DRIVER_FILE "libcuda.so.1"

/* Aims opal_device_tripwire, so that it goes off when the driver may have been loaded. */
void opal_cuda_driver_watch(void);

/* The driver's handle for dlsym, which stays valid, or NULL if it is not loaded. It takes some
 * 20 ns while no other library has been loaded. */
void *opal_cuda_driver_if_loaded(void);
