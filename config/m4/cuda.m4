dnl Finds the CUDA toolkit, and chooses the architectures that kernels are compiled for.

dnl Sets NVCC, the CUDA_ flags and opal_cuda_version, or gives the reason in opal_cuda_missing.
AC_DEFUN([OPAL_FIND_CUDA], [
    AS_CASE([$with_cuda],
        [yes|""], [opal_path=${CUDA_HOME:+$CUDA_HOME/bin:}$PATH:/usr/local/cuda/bin:/opt/cuda/bin
                   opal_where="in CUDA_HOME, PATH, /usr/local/cuda or /opt/cuda"],
        [opal_path=$with_cuda/bin
         opal_where="in $with_cuda/bin"])
    AC_PATH_PROG([NVCC], [nvcc], [], [$opal_path])
    AS_IF([test -z "$NVCC"], [opal_cuda_missing="there is no nvcc $opal_where"], [
        opal_cuda_version=$("$NVCC" --version | sed -n 's/.*release \(@<:@0-9.@:>@*\).*/\1/p')
        dnl Toolkits differ in layout, and nvcc may be a wrapper, so it is asked for its folders.
        opal_steps=$("$NVCC" $NVCCFLAGS --dryrun -c conftest.cu 2>&1)
        opal_folder=$(echo "$opal_steps" | sed -n 's/^.. INCLUDES=.*"-I\(@<:@^"@:>@*\)".*/\1/p')
        AS_IF([test -d "$opal_folder"], [CUDA_CPPFLAGS="-isystem $(realpath "$opal_folder")"])
        opal_folder=$(echo "$opal_steps" | sed -n 's/^.. LIBRARIES=.*"-L\(@<:@^"@:>@*\)".*/\1/p')
        AS_IF([test -d "$opal_folder"], [CUDA_LDFLAGS="-L$(realpath "$opal_folder")"])
        AS_VERSION_COMPARE([$opal_cuda_version], [OPAL_CUDA_FLOOR],
            [opal_cuda_missing="$NVCC is release $opal_cuda_version, older than OPAL_CUDA_FLOOR"])
    ])
    AS_IF([test -z "$opal_cuda_missing"], [
        AC_MSG_CHECKING([whether nvcc compiles a kernel])
        echo '@%:@include <cuda.h>
              __global__ void probe() {}' >conftest.cu
        AS_IF(["$NVCC" $NVCCFLAGS -ptx conftest.cu -o conftest.ptx 2>&AS_MESSAGE_LOG_FD],
              [AC_MSG_RESULT([yes])],
              [AC_MSG_RESULT([no])
               opal_cuda_missing="$NVCC cannot compile a kernel (see config.log)"])
        rm -f conftest.cu conftest.ptx
    ])
])

dnl A cubin runs on later GPUs of its own major version, so the default is the first of each major.
dnl The PTX is for the oldest of them, and serves every GPU that no cubin fits.
AC_DEFUN([OPAL_CHOOSE_CUDA_ARCHITECTURES], [
    opal_known=$("$NVCC" --list-gpu-code | sed -n 's/^sm_\(@<:@0-9@:>@*\)$/\1/p' | sort -n)
    AS_CASE([$with_cuda_arch],
        [yes|no|""], [CUDA_ARCHITECTURES=$(echo "$opal_known" |
                          awk '$[]1 >= 70 && !seen@<:@int($[]1 / 10)@:>@++' | xargs)],
        [CUDA_ARCHITECTURES=$(echo "$with_cuda_arch" | sed 's/sm_//g' | tr , '\n' | sort -nu | xargs)])
    for opal_arch in $CUDA_ARCHITECTURES; do
        AS_IF([! echo "$opal_known" | grep -qx -e "$opal_arch"],
              [AC_MSG_ERROR([$NVCC has no architecture $opal_arch; it has $(echo $opal_known)])])
    done
])

AC_DEFUN([OPAL_CHECK_CUDA], [
    AC_ARG_WITH([cuda], [AS_HELP_STRING([--with-cuda@<:@=DIR@:>@], [use the CUDA toolkit under DIR])])
    AC_ARG_WITH([cuda-arch], [AS_HELP_STRING([--with-cuda-arch=LIST],
        [compile kernels for these architectures, like 80,90 (default: all from 70 on)])])
    AC_ARG_VAR([NVCCFLAGS], [further flags for nvcc, such as -ccbin g++-12])
    AS_IF([test "$with_cuda" = no], [opal_cuda_missing="configured --without-cuda"], [OPAL_FIND_CUDA])
    AS_IF([test -z "$opal_cuda_missing"], [
        HAVE_CUDA=1
        OPAL_CHOOSE_CUDA_ARCHITECTURES
        OPAL_SUMMARIZE([cuda], [$opal_cuda_version, kernels for $CUDA_ARCHITECTURES])
    ], [test "${with_cuda:-no}" != no], [
        AC_MSG_ERROR([CUDA was asked for, but $opal_cuda_missing])
    ], [
        HAVE_CUDA=0 CUDA_CPPFLAGS= opal_cuda_version=
        OPAL_SUMMARIZE([cuda], [no: $opal_cuda_missing])
    ])
    AC_SUBST([HAVE_CUDA])
    AC_SUBST([CUDA_CPPFLAGS])
    AC_SUBST([CUDA_LDFLAGS])
    AC_SUBST([CUDA_ARCHITECTURES])
    AC_DEFINE_UNQUOTED([OPAL_HAVE_CUDA], [$HAVE_CUDA], [1 if CUDA support is built, else 0.])
    AC_DEFINE_UNQUOTED([OPAL_CUDA_VERSION], ["$opal_cuda_version"],
                       [The CUDA toolkit that we were built with, like "13.0", or "".])
    AC_DEFINE_UNQUOTED([OPAL_CUDA_ARCHITECTURES], ["$CUDA_ARCHITECTURES"],
                       [The architectures that have cubins, like "80 90". The first has PTX.])
])
