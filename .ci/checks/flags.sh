#!/usr/bin/env bash
# The command's subcommands, arguments, flags and defaults equal their pinned listing.
source .ci/lib.sh

need_binaries

# Reads a help page, and prints each argument and flag with its default but not its description.
list_flags() {
    awk -v command="$1" '
        function emit() {
            if (flag == "") return
            gsub(/ +/, " ", text)
            default_value = match(text, /\[default: [^]]*\]/) ? " " substr(text, RSTART, RLENGTH) : ""
            print command " " flag default_value
            flag = ""
        }
        /^[^ ]/ { emit(); in_list = /:$/ && !/^Example/; next }
        in_list && /^(  -[A-Za-z]|      --|  --|  [<[][A-Z])/ {
            emit()
            flag = text = $0
            sub(/^ +/, "", flag)
            sub(/  .*/, "", flag)
            next
        }
        { text = text " " $0 }
        END { emit() }
    '
}

commands=$("$GOODPUT" --help | awk '/^[^ ]/ { listed = /^Commands:/ } listed && /^  [a-z]/ && $1 != "help" { print $1 }')
for command in $commands; do
    "$GOODPUT" "$command" --help | list_flags "goodput $command"
done | LC_ALL=C sort >"$SCRATCH/flags"
compare_with_pin flags.txt <"$SCRATCH/flags"
