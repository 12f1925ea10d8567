/* Answers whether a device buffer would work in this process now. Neither call makes a context. */
#pragma once

/* 1 or 0. Any thread may call it at any time, without the lock. */
int ompi_query_cuda_support(void);

/* The sentence behind that answer, in at most MPI_MAX_ERROR_STRING bytes. */
int ompi_query_cuda_reason(char *text, int *length);
