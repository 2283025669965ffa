# shellcheck shell=bash
# _shoal_describe NAME sets next_words, options and operand, or fails for an unknown command.

# Names come from other users, so they are compared and quoted, and never expanded.
_shoal_offer_lines() {
    local line
    while IFS= read -r line; do
        [[ $line && $line == "$current"* ]] && printf -v line %q "$line" && COMPREPLY+=("$line")
    done
}

_shoal_offer() { # KIND
    local kind rest
    read -r kind rest <<<"$1"
    case $kind in
    files | folders)
        compopt -o filenames 2>/dev/null
        [[ $kind == files ]] && kind='file' || kind=directory
        mapfile -t COMPREPLY < <(compgen -A "$kind" -- "$current")
        ;;
    programs) mapfile -t COMPREPLY < <(compgen -c -- "$current") && compopt -o default 2>/dev/null ;;
    users) _shoal_offer_lines < <(compgen -u) ;;
    hosts) _shoal_offer_lines < <(compgen -A hostname) ;;
    words) _shoal_offer_lines <<<"${rest// /$'\n'}" ;;
    names) _shoal_offer_lines < <("${program/#\~/$HOME}" completion "$rest" "${socket[@]}" 2>/dev/null) ;;
    commands) _shoal_describe "${operands[*]}" && _shoal_offer "words ${next_words[*]}" ;;
    esac
}

# Bash splits words at = and :, which here are parts of them.
_shoal_join_words() {
    local word before=
    for word in "${COMP_WORDS[@]:1:COMP_CWORD}"; do
        if [[ ${#words[@]} != 0 && ($word == [=:] || $before == [=:]) ]]; then
            words[-1]+=$word
        else
            words+=("$word")
        fi
        before=$word
    done
}

_shoal() {
    local program=${COMP_WORDS[0]} words=() socket=() operands=() next_words=() word
    local name='' operand='' later_operand='' awaiting='' options_ended=''
    local -A options=()
    COMPREPLY=()
    _shoal_join_words
    _shoal_describe ''
    for word in "${words[@]::${#words[@]}-1}"; do
        if [[ $awaiting ]]; then
            [[ $awaiting == --socket ]] && socket=(--socket "$word")
            awaiting=
        elif [[ ! $options_ended && $word == -?* ]]; then
            [[ $word == -- ]] && options_ended=yes
            [[ $word == --socket=* ]] && socket=("$word")
            [[ ${options[$word]-} ]] && awaiting=$word
        elif [[ ${#operands[@]} == 0 ]] && _shoal_describe "$name$word"; then
            name+="$word "
        else
            operands+=("$word")
            [[ $operand == programs ]] && options_ended=yes
        fi
    done

    local current=${words[-1]}
    if [[ ! $awaiting$options_ended && $current == --*=* ]]; then
        awaiting=${current%%=*} current=${current#*=}
    fi
    if [[ $awaiting ]]; then
        _shoal_offer "${options[$awaiting]-}"
    elif [[ ! $options_ended && $current == -* ]]; then
        _shoal_offer "words ${!options[*]}"
    elif [[ ${#operands[@]} == 0 && ${#next_words[@]} != 0 ]]; then
        _shoal_offer "words ${next_words[*]}"
    elif [[ ${#operands[@]} != 0 && $operand == programs ]]; then
        _shoal_offer files
    elif [[ ${#operands[@]} != 0 && $later_operand ]]; then
        _shoal_offer "$later_operand"
    else
        _shoal_offer "${operand:-words ${!options[*]}}"
    fi
    return 0
}

complete -F _shoal shoal
