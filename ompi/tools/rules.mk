# ompi_info --check runs a job of its own, so one file of it is an MPI program. Another asks UCX.
obj/ompi/tools/ompi_info/check_rank.o: private MPI_INCLUDE = include
obj/ompi/tools/ompi_info/check_rank.o: | $(MPI_HEADERS)
obj/ompi/tools/ompi_info/check_ucx.o: private EXTRA_CFLAGS = $(UCX_CPPFLAGS)
