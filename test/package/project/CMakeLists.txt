cmake_minimum_required(VERSION 3.18)
project(sum C CXX)

find_package(MPI 5.0 REQUIRED COMPONENTS C CXX)

add_executable(sum_c sum.c)
target_link_libraries(sum_c MPI::MPI_C)

configure_file(sum.c sum.cpp COPYONLY)
add_executable(sum_cxx sum.cpp)
target_link_libraries(sum_cxx MPI::MPI_CXX)

if(WITH_CUDA)
    enable_language(CUDA)
    configure_file(sum.c sum.cu COPYONLY)
    add_executable(sum_cuda sum.cu)
    target_link_libraries(sum_cuda MPI::MPI_CXX)
endif()

enable_testing()
add_test(NAME sum COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 3 $<TARGET_FILE:sum_c>)
