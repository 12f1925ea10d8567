dnl Collects and prints the summary that ends configure's output.

dnl OPAL_SUMMARIZE(subject, verdict)
AC_DEFUN([OPAL_SUMMARIZE], [
    opal_summary="$opal_summary
$(printf '  %-20s %s' "$1" "$2")"
])

AC_DEFUN([OPAL_PRINT_SUMMARY], [
    AC_MSG_RESULT([
$PACKAGE_STRING, for $prefix, built with $CC $CFLAGS
$opal_summary
])
])
