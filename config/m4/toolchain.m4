dnl Checks the folders, the build tools and the compiler.

dnl The build is always out of tree. Someone who types ./configure && make gets it in ./build.
AC_DEFUN([OPAL_LEAVE_SOURCE_TREE], [
    AS_IF([test "$srcdir" -ef .], [
        AC_MSG_NOTICE([the build goes to ./build])
        rm -f config.log
        cp config/make/forward.mk GNUmakefile
        mkdir -p build
        (cd build && eval ../configure $ac_configure_args)
        AS_EXIT
    ])
])

dnl An install finds its own parts by relative paths, so that it can be moved.
AC_DEFUN([OPAL_CHECK_LAYOUT], [
    AS_IF([test "$exec_prefix:$bindir:$libdir" != 'NONE:${exec_prefix}/bin:${exec_prefix}/lib' ||
           test "$includedir:$sysconfdir" != '${prefix}/include:${prefix}/etc' ||
           test "$datarootdir" != '${prefix}/share'],
          [AC_MSG_ERROR([the layout under the prefix is fixed; choose only --prefix])])
    AC_CANONICAL_HOST
    AS_CASE([$host_os], [linux*], [], [AC_MSG_ERROR([Opaline runs only on Linux])])
])

AC_DEFUN([OPAL_CHECK_TOOLS], [
    AC_PROG_LN_S
    AC_CHECK_TOOL([AR], [ar])
    AC_PATH_TOOL([PKG_CONFIG], [pkg-config])
    AS_IF([test -z "$PKG_CONFIG"], [AC_MSG_ERROR([pkg-config is needed])])

    AC_ARG_VAR([PYTHON], [Python interpreter that generates the MPI bindings])
    AC_MSG_CHECKING([for Python OPAL_PYTHON_FLOOR or later])
    dnl Version managers put a slow wrapper script in PATH, so keep the interpreter's own path.
    PYTHON=$(${PYTHON:-python3} -c 'import sys
if sys.version_info >= (m4_bpatsubst(OPAL_PYTHON_FLOOR, [\.], [,])): print(sys.executable)')
    AC_MSG_RESULT([${PYTHON:-no}])
    AS_IF([test -z "$PYTHON"], [AC_MSG_ERROR([Python OPAL_PYTHON_FLOOR or later is needed])])
])

AC_DEFUN([OPAL_CHECK_COMPILER], [
    AC_REQUIRE([AC_PROG_CC])
    AC_ARG_VAR([CXX], [C++ compiler that mpicxx runs])
    dnl The wrappers run the compiler itself, not the cache that sped this build up.
    opal_user_cc=$(echo "$CC" | sed 's/.*ccache //')
    AS_CASE([$CXX:$opal_user_cc],
            [:*clang*], [CXX=$(echo "$opal_user_cc" | sed 's/\(.*\)clang/\1clang++/')],
            [:*gcc*], [CXX=$(echo "$opal_user_cc" | sed 's/\(.*\)gcc/\1g++/')],
            [:*], [CXX=c++])
    AC_DEFINE_UNQUOTED([OPAL_CC], ["$opal_user_cc"], [The compiler that mpicc runs.])
    AC_DEFINE_UNQUOTED([OPAL_CXX], ["$CXX"], [The compiler that mpicxx runs.])

    AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
    AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])
])
