# _shoal_describe NAME sets next_words and specs, or fails for an unknown command.

_shoal_offer() { # KIND [WORD]...
    local -a names
    case $1 in
    files) _files ;;
    folders) _files -/ ;;
    users) _users ;;
    hosts) _hosts ;;
    words) compadd -- "${@[2,-1]}" ;;
    names)
        names=(${(f)"$(${program/#\~/$HOME} completion $2 $socket 2>/dev/null)"})
        compadd -a names
        ;;
    commands) _shoal_describe "${words[2,CURRENT-1]}" && _describe command next_words ;;
    *) return 1 ;;
    esac
}

_shoal() {
    local program=${(Q)words[1]} name= at=${words[(I)--socket]} skipped
    local -a next_words specs socket
    socket=(${(MQ)words[1,CURRENT-1]:#--socket=*})
    (( at && at + 1 < CURRENT )) && socket=(${(Q)words[at,at+1]})

    # _arguments gets the words after the command's name.
    _shoal_describe ''
    while (( CURRENT > 2 )); do
        skipped=1
        if _shoal_describe "$name$words[2]"; then
            name+="$words[2] "
        elif [[ -z $name && $words[2] == --socket ]] && (( CURRENT > 3 )); then
            skipped=2
        elif [[ -n $name || $words[2] != --(json|socket=*) ]]; then
            break
        fi
        shift $skipped words
        (( CURRENT -= skipped ))
    done

    if (( CURRENT == 2 && $#next_words )) && [[ $PREFIX != -* ]]; then
        _describe command next_words
    else
        _arguments -S : $specs
    fi
}

# It is either loaded from $fpath, or sourced.
if [[ $funcstack[1] == _shoal ]]; then
    _shoal "$@"
else
    compdef _shoal shoal
fi
