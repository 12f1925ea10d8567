dnl Decides for each component whether it is built, and whether into the library or as a DSO.

dnl OPAL_COMPONENT(folder, checks). The checks are the component's configure.m4, which may set:
dnl   component_missing  why it cannot be built
dnl   component_mode     dso, to be a DSO unless the user says otherwise
dnl   component_network  yes, if its DSO is to be opened only on request or for a job on many nodes
AC_DEFUN([OPAL_COMPONENT], [
    component_missing= component_mode=static component_network=no
    $2
    opal_add_component $1
])

AC_DEFUN([OPAL_COMPONENTS_BEGIN], [
    AC_ARG_ENABLE([mca-dso], [AS_HELP_STRING([--enable-mca-dso@<:@=LIST@:>@],
        [build all components, or a list like btl,accelerator-cuda, as loadable files])])
    AC_ARG_ENABLE([mca-static], [AS_HELP_STRING([--enable-mca-static@<:@=LIST@:>@],
        [build all components, or the listed ones, into the library])])
    AS_CASE([$enable_mca_dso:$enable_mca_static], [yes:yes|no:no],
            [AC_MSG_ERROR([--enable-mca-dso and --enable-mca-static contradict each other])])

    # opal_choose_mode NAME: follows the list that has NAME, if one does.
    opal_choose_mode() {
        AS_CASE([,$enable_mca_dso,:,$enable_mca_static,],
            [*,$[]1,*:*,$[]1,*], [AC_MSG_ERROR([$[]1 cannot be both a DSO and static])],
            [*,$[]1,*:*], [component_mode=dso],
            [*:*,$[]1,*], [component_mode=static])
        opal_component_names="$opal_component_names $[]1"
    }

    # opal_add_component FOLDER. The most specific choice is made last, and so wins.
    opal_add_component() {
        opal_framework=$(basename "$(dirname $[]1)") opal_name=$(basename $[]1)
        AS_CASE([$enable_mca_dso:$enable_mca_static],
                [yes:*|*:no], [component_mode=dso], [no:*|*:yes], [component_mode=static])
        opal_choose_mode $opal_framework
        opal_choose_mode $opal_framework-$opal_name
        AS_IF([test -n "$component_missing"], [
            opal_row="OPAL_ABSENT($opal_framework, $opal_name, \"$component_missing\")"
            component_mode="no: $component_missing"
        ], [test $component_mode = static], [
            STATIC_COMPONENTS="$STATIC_COMPONENTS $[]1"
            opal_row="OPAL_STATIC($opal_framework, $opal_name)"
        ], [
            DSO_COMPONENTS="$DSO_COMPONENTS $[]1"
            opal_row=
            AS_IF([test $component_network = yes],
                  [opal_row="OPAL_NETWORK($opal_framework, $opal_name)"])
        ])
        opal_component_rows="$opal_component_rows $opal_row"
        OPAL_SUMMARIZE([$opal_framework/$opal_name], [$component_mode])
    }
])

AC_DEFUN([OPAL_COMPONENTS_END], [
    for opal_name in $(echo "$enable_mca_dso $enable_mca_static" | tr , ' '); do
        AS_CASE([" yes no $opal_component_names "], [*" $opal_name "*], [],
                [AC_MSG_ERROR([no framework or component is called $opal_name. There are:
$(echo $opal_component_names | tr ' ' '\n' | sort -u | xargs)])])
    done
    AC_SUBST([STATIC_COMPONENTS])
    AC_SUBST([DSO_COMPONENTS])
    AC_CONFIG_COMMANDS([generated/opal_components.h], [
        echo "$opal_component_rows" >generated/opal_components.h
    ], [opal_component_rows='$opal_component_rows'])
])
