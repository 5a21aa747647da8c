# shellcheck shell=sh
# The COPY step. The archive holds what SOURCE matched, under its paths in the client's folder.
# Usage: copy.sh SOURCE TARGET OWNER MODE
# shellcheck source=guest/templates/steps/common.sh
. "${0%/*}/common.sh"
source=$1 target=$2 mode=$4
unpacked=$input.d

# Moves $1 to $2. Folders that exist there are merged into, and keep their owner and mode.
place() {
    if [ -L "$1" ] || [ ! -d "$1" ]; then
        [ -L "$2" ] || [ ! -d "$2" ] || die "'$2' is a folder, so a file cannot replace it"
    elif [ -d "$2" ]; then
        place_contents "$1" "$2"
        return
    fi
    if [ -e "$2" ] || [ -L "$2" ]; then rm -f "$2"; fi
    mv "$1" "$2"
}

place_contents() {
    for entry in "$1"/* "$1"/.[!.]* "$1"/..?*; do
        if [ -e "$entry" ] || [ -L "$entry" ]; then place "$entry" "$2/${entry##*/}"; fi
    done
}

# Sets path to $1 without "." and "..", and with no slash at either end.
normalize() {
    path='' rest=$1/
    while [ -n "$rest" ]; do
        case ${rest%%/*} in
        '' | .) ;;
        ..) path=${path%/*} ;;
        *) path=$path/${rest%%/*} ;;
        esac
        rest=${rest#*/}
    done
    path=${path#/}
}

require tar mkdir chown chmod mv rm
find_owner "$3"
mkdir "$unpacked"
# Not every tar finds out by itself that an archive is compressed.
if ! tar -xpzf "$input" -C "$unpacked" -o 2>/dev/null; then
    tar -xpf "$input" -C "$unpacked" -o || die "the upload could not be unpacked"
fi
rm "$input"
chown -hR "$owner" "$unpacked"
[ -z "$mode" ] || chmod -R "$mode" "$unpacked"

# Of a pattern, what stands before its first wildcard is the folder that was meant.
normalize "$source"
if [ ! -e "$unpacked/$path" ] && [ ! -L "$unpacked/$path" ]; then
    case $path in *[*?[\{]*) ;; *) die "the upload has no '$source'" ;; esac
    path=/${path%%[*?[\{]*}
    path=${path%/*}
fi

found=$unpacked/$path
if [ -d "$found" ] && [ ! -L "$found" ]; then
    make_folder "$target"
    place_contents "$found" "$target"
else
    case $target in */ | */.) make_folder "$target" ;; *) make_folder "${target%/*}" ;; esac
    [ ! -d "$target" ] || target=$target/${found##*/}
    place "$found" "$target"
fi
rm -rf "$unpacked"
