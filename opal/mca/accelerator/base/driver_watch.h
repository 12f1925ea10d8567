/* Notices when the program loads the CUDA driver. Until then it can have no device memory. */
#pragma once

#define OPAL_CUDA_DRIVER_FILE "libcuda.so.1"

/* Sets opal_device_tripwire off, so that every buffer is examined. */
void opal_cuda_watch_start(void);

/* Notes one that was examined in vain. After many, if no driver is loaded, the tripwire is armed
 * to go off when the program loads another library. */
void opal_cuda_watch_relax(void);

/* The driver's handle for dlsym, which stays valid, or NULL if it is not loaded. It takes some
 * 20 ns while no other library has been loaded. */
void *opal_cuda_driver_if_loaded(void);
