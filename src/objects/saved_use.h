/* What a saved state is for. The values are stored. */
#pragma once

enum saved_use {
    SAVED_PAUSE,
    SAVED_SNAPSHOT,
    SAVED_FORK,  /* lasts for one call */
    SAVED_START, /* of a template whose start command has run */
};
