# Bash completion for mpirun, mpiexec and ompi_info: flags, and the names and values after --mca.

# _opaline_values OMPI_INFO NAME: a framework's components, or a parameter's choices.
_opaline_values() {
    "$1" --parsable --all 2>/dev/null | awk -F: -v name="$2" '
        $2 == name && $4 == "version" { print $3 }
        $5 == name && $6 == "enumerator" { print $NF }'
}

_opaline_complete() {
    local word=${COMP_WORDS[COMP_CWORD]} info done_part='' choices
    info=$(dirname "$(command -v "${COMP_WORDS[0]}")")/ompi_info
    if [[ ${COMP_WORDS[COMP_CWORD - 1]} =~ ^--?mca$ ]]; then
        choices=$("$info" --parsable --all 2>/dev/null | awk -F: '$6 == "value" { print $5 }')
    elif ((COMP_CWORD > 2)) && [[ ${COMP_WORDS[COMP_CWORD - 2]} =~ ^--?mca$ ]]; then
        choices=$(_opaline_values "$info" "${COMP_WORDS[COMP_CWORD - 1]}")
        done_part=${word%"${word##*[,^]}"}
    elif [[ $word == -* ]]; then
        choices=$("${COMP_WORDS[0]}" --help | grep -oE -e '--[a-z][a-z-]*' | sort -u)
    fi
    mapfile -t COMPREPLY < <(compgen -P "$done_part" -W "${choices:-}" -- "${word#"$done_part"}")
}

complete -o default -o bashdefault -F _opaline_complete mpirun mpiexec ompi_info
