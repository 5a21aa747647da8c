/* An upload to a volume. Whatever cuts it off, the path holds the old file or the whole new one. */
#pragma once

#include "daemon/volume/request.h"

int volume_write_file(struct volume_request *request, struct error *err);
