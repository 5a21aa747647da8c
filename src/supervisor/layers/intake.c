/* The digest is taken here and not by the unpacker. So an archive that takes the unpacker over can
 * only choose the contents of the layer that bears its own digest. */
#include "supervisor/layers/intake.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <poll.h>
#include <sodium.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "supervisor/layers/unpacker.h"
#include "supervisor/namespace/uids.h"

#define CHUNK_SIZE (256 * KIB)
#define SILENCE_MS 600000

struct source {
    int fd;
    const char *expected_id;
    pid_t exporter;             /* or 0 */
    const struct error *reason; /* the exporter's, in shared memory */
    EVP_MD_CTX *hash;
    uint64_t bytes;
};

/* Hashes up to the end, and returns 0; or -EPIPE as soon as `sink` (if not -1) stops reading. */
static int pump(const struct intake *intake, struct source *source, int sink, struct error *err)
{
    _auto_free_ char *chunk = xcalloc(1, CHUNK_SIZE);

    for (;;) {
        if (fd_wait(source->fd, POLLIN, deadline_in(SILENCE_MS)) < 0)
            return fail(err, -ETIMEDOUT, "its data stopped coming");
        ssize_t count = read(source->fd, chunk, CHUNK_SIZE);
        if (count <= 0)
            return count < 0 ? fail_errno(err, "read it") : 0;

        source->bytes += (uint64_t)count;
        if (source->bytes > intake->limits.bytes)
            return fail(err, -EFBIG, "a layer can have at most %" PRIu64 " MB (--max-layer-mb)",
                        intake->limits.bytes / MIB);
        if (!EVP_DigestUpdate(source->hash, chunk, (size_t)count))
            return fail(err, -EIO, "SHA-256 failed");
        int r =
            sink < 0 ? 0 : fd_write_all(sink, (struct slice){chunk, (size_t)count}, NO_DEADLINE);
        if (r < 0)
            return fail_code(err, r, "pass it to the unpacker");
    }
}

static int verify(const struct intake *intake, struct source *source,
                  char ret_id[static LAYER_ID_SIZE], struct error *err)
{
    unsigned char digest[LAYER_ID_SIZE / 2];
    int status = 0;

    if (pump(intake, source, -1, err) < 0)
        return err->code;
    if (source->exporter > 0 && (waitpid(source->exporter, &status, 0) < 0 || status != 0))
        return fail(err, -EIO, "%s", source->reason->message);
    if (!EVP_DigestFinal(source->hash, digest, NULL))
        return fail(err, -EIO, "SHA-256 failed");

    sodium_bin2hex(ret_id, LAYER_ID_SIZE, digest, sizeof digest);
    if (source->expected_id[0] && strcmp(ret_id, source->expected_id) != 0)
        return fail(err, -EBADMSG, "its data has the wrong digest, sha256:%s", ret_id);
    return 0;
}

static int unpack(const struct intake *intake, struct source *source, const struct draft *draft,
                  struct unpacker *unpacker, struct layer *layer, struct error *err)
{
    struct error verdict;

    if (unpacker_start(draft, intake->empty_folder, &intake->limits, unpacker, err) < 0)
        return err->code;
    int pumped = pump(intake, source, unpacker->input, err);
    int unpacked = unpacker_finish(unpacker, draft, &layer->bytes, &verdict);
    if (pumped < 0 && pumped != -EPIPE)
        return pumped;

    /* Where the data is not what was promised, that is the cause to name. */
    if ((unpacked == 0 || unpacked == -EBADMSG) && verify(intake, source, layer->id, err) < 0)
        return err->code;
    if (unpacked < 0)
        *err = verdict;
    return unpacked;
}

static int take_in(const struct intake *intake, struct source *source, struct layer *ret_layer,
                   struct error *err)
{
    _auto_draft_ struct draft draft = NO_DRAFT;
    _auto_close_ int lock = -1;
    struct unpacker unpacker = {0};
    struct layer layer = {0};

    if (!(source->hash = EVP_MD_CTX_new()) || !EVP_DigestInit(source->hash, EVP_sha256()))
        return fail(err, -EIO, "SHA-256 failed");

    /* Another team's layer is shared with whoever shows that they have its bytes. */
    bool known = source->expected_id[0] &&
                 layer_find(intake->instance, source->expected_id, NULL, &layer, err) == 0;
    int r = known ? verify(intake, source, layer.id, err)
                  : draft_open(intake->instance, &draft, err)
                        ?: unpack(intake, source, &draft, &unpacker, &layer, err);
    r = r ?: layers_make_room(intake->instance, &intake->holder, &layer, err);
    r = r ?: layer_store_lock(intake->instance, LOCK_SH, &lock, err);
    if (r == 0 && !known)
        r = layer_commit(intake->instance, &draft, &layer, intake->boot_id, err);
    r = r ?: layer_add_holder(intake->instance, layer.id, intake->holder.name, err);

    close_fd(&lock);
    draft_close(&draft);
    if (unpacker.root_uid)
        uids_release(unpacker.root_uid);
    if (r == 0)
        *ret_layer = layer;
    return r;
}

int intake_stream(const struct intake *intake, int fd, const char *expected_id,
                  struct layer *ret_layer, struct error *err)
{
    return take_in(intake, &(struct source){fd, expected_id}, ret_layer, err);
}

int intake_sandbox(const struct intake *intake, const struct export_source *sandbox,
                   struct layer *ret_layer, struct error *err)
{
    struct error *reason =
        mmap(NULL, sizeof *reason, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int stream[2];

    if (reason == MAP_FAILED || pipe2(stream, O_CLOEXEC) < 0)
        return fail_errno(err, "make a pipe");
    (void)fcntl(stream[0], F_SETPIPE_SZ, (int)MIB);
    fail(reason, -EIO, "the export of the sandbox's files was cut short");

    pid_t exporter = fork();
    if (exporter < 0)
        return fail_errno(err, "start the export");
    if (exporter == 0) {
        close(stream[0]);
        _exit(layer_export(sandbox, stream[1], reason) < 0);
    }
    close(stream[1]);
    return take_in(intake, &(struct source){stream[0], "", exporter, reason}, ret_layer, err);
}
