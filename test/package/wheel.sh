#!/usr/bin/env bash
# In a fresh virtual environment the wheel gives an MPI that needs none of the system's libraries,
# builds and runs Jacobi, and runs mpi4py's own wheel through both faces.
#
# run: slow
# shellcheck source=common.sh
source "$SOURCE/test/package/common.sh"

[[ -f $PREFIX/Makefile ]] || skip "needs a build folder"
make_here wheel
with_cuda=False
if has_cuda; then
    with_cuda=True
    export LD_LIBRARY_PATH=$PREFIX/test/standin
fi
cp "$SOURCE"/examples/jacobi.[ch] .
succeeds python3 -m venv "an environment"
environment="$PWD/an environment"
PATH=$environment/bin:${PATH#"$PREFIX/bin:"}
succeeds pip install "$PREFIX"/opaline_mpi-*.whl mpi4py==4.1.2

succeeds mpicc jacobi.c -o jacobi -lm
succeeds mpirun -n 2 ./jacobi
succeeds env LD_DEBUG=files LD_DEBUG_OUTPUT=loaded mpirun -n 2 ./jacobi
output=$(sed -n 's/.*calling init: //p' loaded.* | sort -u)
printed "/opaline/bundled/libpmix"
fails grep -E 'lib(opaline|mpi|pmix|hwloc|event)|pmix_mca' <(grep -vF "$environment/" <<<"$output")

cat >app.py <<'END'
import ctypes, os
from mpi4py import MPI
total = MPI.COMM_WORLD.allreduce(1)
if ".mpich." in MPI.__file__:  # as the manual has it
    assert (MPI.BFLOAT16_T or MPI.Datatype.f2py(0x4C00024C)).name == "MPIX_BFLOAT16"
if MPI.COMM_WORLD.rank == 0:
    has_cuda = bool(ctypes.CDLL(MPI.__file__).MPIX_Query_cuda_support())
    print(total, os.path.basename(MPI.__file__).split(".")[1], MPI.Get_library_version()[:7], has_cuda)
END
succeeds python app.py
printed_exactly "1 mpich Opaline $with_cuda"
succeeds mpirun -n 2 python app.py
printed_exactly "2 mpich Opaline $with_cuda"
succeeds env MPI4PY_MPIABI=openmpi mpirun -n 2 python app.py
printed_exactly "2 openmpi Opaline $with_cuda"

if command -v cmake >/dev/null; then
    succeeds cmake -S "$project" -B cmake
    succeeds cmake --build cmake --target sum_c
    adds_up cmake/sum_c
fi

# Without the wheel, mpi4py must not be put off by the libmpi.so of an ordinary install.
succeeds pip uninstall --yes opaline-mpi
succeeds env LD_LIBRARY_PATH="$PREFIX/lib:${LD_LIBRARY_PATH:-}" "$PREFIX/bin/mpirun" -n 2 python app.py
printed_exactly "2 mpich Opaline $with_cuda"
