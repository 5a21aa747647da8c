/* The host's end of wire.h. The VM is hostile, and so is what the folder holds. */
#pragma once

/* Answers requests until the socket ends (0) or breaks the protocol (-EPROTO). Nothing outside
 * `root` can be reached, but whether it can be written is up to its mount. Needs /proc, and the
 * capabilities to act for any owner: the VM's kernel checks permissions. Closes neither. */
int share_serve(int root, int stream);
