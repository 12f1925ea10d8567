libs.ompi/mca/pml/ucx = $(UCX_LIBS)
