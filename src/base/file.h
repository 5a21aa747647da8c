/* Small files and directories at paths that we chose ourselves. */
#pragma once

#include <dirent.h>
#include <sys/types.h>

#include "base/buffer.h"

#define _auto_closedir_ _cleanup_(close_directory)

/* Appends the whole file. */
int file_read(int dir_fd, const char *path, struct buffer *buffer, struct error *err);
/* Reads the start of a file into a C string, in one call, as /proc and /sys like it. */
int file_read_text(int dir_fd, const char *path, char *text, size_t size, struct error *err);
/* Writes to a file that exists, such as a kernel setting. */
int file_printf(int dir_fd, const char *path, struct error *err, const char *format, ...)
    _printf_(4, 5);
/* Readers see the old contents or the new. With `durable`, that holds through a power cut. */
int file_replace(const char *path, struct slice contents, mode_t mode, bool durable,
                 struct error *err);
/* Makes a file's name survive a power cut. */
int file_sync_parent(const char *path, struct error *err);
/* The text of a symbolic link. False if it cannot be read, or does not fit. */
bool link_read(int dir_fd, const char *path, char *text, size_t size);

/* Makes a directory with exactly `mode`, and its parents. One that exists is left as it is. */
int directory_make(const char *path, mode_t mode, struct error *err);
/* The next name other than "." and "..", or NULL; errno is then 0 unless the listing broke off.
 * A NULL directory is empty, and leaves errno alone. */
const char *directory_next(DIR *directory);
void close_directory(DIR **directory);
