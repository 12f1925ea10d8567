/* Makes the system calls for a file, repeats those that stop short, and classifies their errors. */
#include "ompi/file/posix.h"

#include "opal/util/alloc.h"
#include "opal/util/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int class_of(int number)
{
    switch (number) {
    case ENOENT:
        return MPI_ERR_NO_SUCH_FILE;
    case EEXIST:
        return MPI_ERR_FILE_EXISTS;
    case EACCES:
    case EPERM:
        return MPI_ERR_ACCESS;
    case ENAMETOOLONG:
    case ENOTDIR:
    case EISDIR:
    case ELOOP:
        return MPI_ERR_BAD_FILE;
    case ENOSPC:
        return MPI_ERR_NO_SPACE;
    case EDQUOT:
        return MPI_ERR_QUOTA;
    case EROFS:
        return MPI_ERR_READ_ONLY;
    case EBUSY:
    case ETXTBSY:
        return MPI_ERR_FILE_IN_USE;
    case ENOLCK:
    case ENOSYS:
    case EOPNOTSUPP:
    case ESPIPE:
        return MPI_ERR_UNSUPPORTED_OPERATION;
    default:
        return MPI_ERR_IO;
    }
}

static OPAL_COLD int fail(int number, const char *action, const char *name)
{
    return opal_fail(class_of(number), "cannot %s \"%s\": %s", action, name, strerror(number));
}

/* Takes the library lock back after a call that returned `result`, and gives its error. */
static int relock(const ompi_posix_t *posix, long result, const char *action)
{
    int number = errno;
    opal_lock();
    return result < 0 ? fail(number, action, posix->name) : MPI_SUCCESS;
}

/* Other MPIs take a prefix that names the file system, and scripts have it. Here it selects
 * nothing. */
static const char *without_prefix(const char *name)
{
    static const char *const prefixes[] = {"ufs:", "nfs:", "xfs:", "lustre:", "gpfs:", "panfs:"};
    for (size_t i = 0; i < OPAL_COUNT_OF(prefixes); i++) {
        if (strncasecmp(name, prefixes[i], strlen(prefixes[i])) == 0) {
            return name + strlen(prefixes[i]);
        }
    }
    return name;
}

void ompi_posix_init(ompi_posix_t *posix, const char *name)
{
    name = without_prefix(name);
    char *folder = name[0] == '/' ? NULL : getcwd(NULL, 0);
    *posix = (ompi_posix_t){.descriptor = -1,
                            .name = opal_strdup(name),
                            .path = folder ? opal_format("%s/%s", folder, name) : opal_strdup(name),
                            .turn = PTHREAD_MUTEX_INITIALIZER};
    free(folder);
}

void ompi_posix_finish(ompi_posix_t *posix)
{
    if (posix->descriptor >= 0) {
        close(posix->descriptor);
    }
    free(posix->name);
    free(posix->path);
}

int ompi_posix_open(ompi_posix_t *posix, int mode, unsigned permissions)
{
    int flags = O_CLOEXEC;
    if (mode & MPI_MODE_CREATE) {
        flags |= O_CREAT | (mode & MPI_MODE_EXCL ? O_EXCL : 0);
    }
    /* Writing around gaps needs to read, so a write-only file is opened for both if it can be. */
    opal_unlock();
    int access = mode & MPI_MODE_RDONLY ? O_RDONLY : O_RDWR;
    int descriptor = (int) TEMP_FAILURE_RETRY(open(posix->name, flags | access, permissions));
    if (descriptor < 0 && errno == EACCES && (mode & MPI_MODE_WRONLY)) {
        access = O_WRONLY;
        descriptor = (int) TEMP_FAILURE_RETRY(open(posix->name, flags | access, permissions));
    }
    int error = relock(posix, descriptor, "open");
    posix->descriptor = descriptor;
    posix->readable = access != O_WRONLY;
    struct stat status;
    if (!error && fstat(descriptor, &status) == 0 && S_ISDIR(status.st_mode)) {
        return fail(EISDIR, "open", posix->name);
    }
    return error;
}

int ompi_posix_close(ompi_posix_t *posix)
{
    int descriptor = posix->descriptor;
    posix->descriptor = -1;
    opal_unlock();
    return relock(posix, close(descriptor), "close");
}

int ompi_posix_delete(const char *name)
{
    return unlink(without_prefix(name)) == 0 ? MPI_SUCCESS : fail(errno, "delete", name);
}

int ompi_posix_read(ompi_posix_t *posix, void *data, size_t bytes, int64_t position, size_t *got)
{
    opal_unlock();
    ssize_t result = 1;
    for (*got = 0; *got < bytes && result > 0; *got += result > 0 ? (size_t) result : 0) {
        result = TEMP_FAILURE_RETRY(
            pread(posix->descriptor, (char *) data + *got, bytes - *got, position + (off_t) *got));
    }
    return relock(posix, result, "read");
}

int ompi_posix_write(ompi_posix_t *posix, const void *data, size_t bytes, int64_t position)
{
    opal_unlock();
    ssize_t result = 1;
    for (size_t done = 0; done < bytes && result > 0; done += (size_t) result) {
        result = TEMP_FAILURE_RETRY(pwrite(posix->descriptor, (const char *) data + done,
                                           bytes - done, position + (off_t) done));
    }
    int error = relock(posix, result, "write");
    posix->dirty = true;
    return result
               ? error
               : opal_fail(MPI_ERR_IO, "cannot write \"%s\": it takes no more data", posix->name);
}

int ompi_posix_size(const ompi_posix_t *posix, MPI_Offset *size)
{
    struct stat status;
    if (fstat(posix->descriptor, &status) != 0) {
        return fail(errno, "find the size of", posix->name);
    }
    *size = status.st_size;
    return MPI_SUCCESS;
}

int ompi_posix_truncate(ompi_posix_t *posix, MPI_Offset size)
{
    posix->dirty = true;
    opal_unlock();
    return relock(posix, TEMP_FAILURE_RETRY(ftruncate(posix->descriptor, size)), "resize");
}

int ompi_posix_allocate(ompi_posix_t *posix, MPI_Offset size)
{
    posix->dirty = true;
    opal_unlock();
    int number = EINTR;
    while (number == EINTR) {
        number = size ? posix_fallocate(posix->descriptor, 0, size) : 0;
    }
    opal_lock();
    return number ? fail(number, "allocate space for", posix->name) : MPI_SUCCESS;
}

int ompi_posix_sync(ompi_posix_t *posix)
{
    posix->dirty = false;
    opal_unlock();
    long result = TEMP_FAILURE_RETRY(fsync(posix->descriptor));
    bool has_no_storage = result < 0 && errno == EINVAL; /* such as /dev/null */
    return relock(posix, has_no_storage ? 0 : result, "sync");
}

/* These locks belong to the descriptor, so that two handles in one process exclude each other, and
 * closing one does not drop the locks of the other. */
int ompi_posix_lock(ompi_posix_t *posix, bool exclusive, int64_t start, int64_t end)
{
    struct flock range = {.l_type = exclusive || !posix->readable ? F_WRLCK : F_RDLCK,
                          .l_start = start,
                          .l_len = end - start};
    opal_unlock();
    pthread_mutex_lock(&posix->turn);
    int error =
        relock(posix, TEMP_FAILURE_RETRY(fcntl(posix->descriptor, F_OFD_SETLKW, &range)), "lock");
    if (error) {
        pthread_mutex_unlock(&posix->turn);
    }
    return error;
}

void ompi_posix_unlock(ompi_posix_t *posix)
{
    fcntl(posix->descriptor, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
    pthread_mutex_unlock(&posix->turn);
}

bool ompi_posix_guard_write(ompi_posix_t *posix, bool exclusive, int64_t start, int64_t end)
{
    if (posix->atomic || !posix->sieves) {
        return false;
    }
    bool locked = ompi_posix_lock(posix, exclusive, start, end) == MPI_SUCCESS;
    posix->sieves &= locked;
    return locked;
}
