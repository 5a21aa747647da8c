# shellcheck shell=sh
# The WORKDIR step. Prints the folder without its dots. Usage: workdir.sh FOLDER USER
# shellcheck source=guest/templates/steps/common.sh
. "${0%/*}/common.sh"

find_owner "$2"
make_folder "$1"
cd "/.$1"
printf %s "$PWD"
