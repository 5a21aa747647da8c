# shellcheck shell=sh
# The USER step. Prints the account's name. Usage: user.sh USER[:GROUP]
# shellcheck source=guest/templates/steps/common.sh
. "${0%/*}/common.sh"

settle_account "$1"
printf %s "$account"
