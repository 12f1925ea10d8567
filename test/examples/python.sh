#!/usr/bin/env bash
# The Python examples, with each allocator of CuPy and PyTorch. They need a real GPU, and mpi4py:
# its wheel, or one that was built with this library.
#
# run: gpu slow
source "$SOURCE/test/support/check.sh"
export LD_LIBRARY_PATH=$PREFIX/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
needs nvidia-smi
python3 -c 'import importlib.util as u, sys
sys.exit(not all(map(u.find_spec, ["mpi4py", "cupy", "torch"])))' || skip "needs mpi4py, CuPy and PyTorch"

for pool in "" --async-pool; do
    succeeds mpirun -n 2 python3 "$SOURCE/examples/python/cupy_arrays.py" $pool
    printed "arrived right on 2 ranks"
done
for expandable in False True; do
    succeeds mpirun -n 2 -x PYTORCH_CUDA_ALLOC_CONF=expandable_segments:$expandable \
        python3 "$SOURCE/examples/python/torch_training.py"
    printed "On 2 ranks (cuda), the loss fell"
done
