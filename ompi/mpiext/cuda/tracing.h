/* Shows MPI calls to the accelerator's profiler, if the user asked for that. */
#pragma once

/* A layer of the instance, opened after the accelerator. */
int ompi_tracing_open(void);
