#include "core/write/hand_over.h"

#include "core/files.h"
#include "core/host_guard.h"
#include "core/write/drain.h"
#include "core/write/storage.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#define ACCESS_LIST "system.posix_acl_access"
#define NO_USER ((uid_t)-1)

/* Adds the user to the file's access list, so that its owner and other such users keep theirs. Where the file system
 * has no lists, the user becomes the owner. */
static void admit(int fd, uid_t user, unsigned rights)
{
    struct {
        struct posix_acl_xattr_header header;
        struct posix_acl_xattr_entry entries[32];
    } list = {{POSIX_ACL_XATTR_VERSION},
              {{ACL_USER_OBJ, rights, ACL_UNDEFINED_ID},
               {ACL_GROUP_OBJ, 0, ACL_UNDEFINED_ID},
               {ACL_MASK, rights, ACL_UNDEFINED_ID},
               {ACL_OTHER, 0, ACL_UNDEFINED_ID}}};
    struct posix_acl_xattr_entry *entries = list.entries;
    ssize_t size = fgetxattr(fd, ACCESS_LIST, &list, sizeof list - sizeof *entries);
    size_t count = size > 0 ? (size - sizeof list.header) / sizeof *entries : 4, place = 1;
    while (place < count && entries[place].e_tag == ACL_USER && entries[place].e_id < user)
        place++;
    if (entries[place].e_tag != ACL_USER || entries[place].e_id != user)
        memmove(&entries[place + 1], &entries[place], (count++ - place) * sizeof *entries);
    entries[place] = (struct posix_acl_xattr_entry){ACL_USER, rights, user};
    for (size_t index = place; index < count; index++)
        entries[index].e_perm |= entries[index].e_tag == ACL_MASK ? rights : 0;
    if (fsetxattr(fd, ACCESS_LIST, &list, sizeof list.header + count * sizeof *entries, 0) != 0)
        (void)!fchown(fd, user, -1);
}

struct gift {
    uid_t user;
    bool is_first; /* afterwards, a file with several names may be the user's link to anything */
};

static bool give_file(int directory, const char *name, void *context)
{
    const struct gift *gift = context;
    int fd = openat(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return true;
    struct stat status;
    bool is_file = fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
    bool is_control = strcmp(name, CONTROL_FILE) == 0;
    if (is_file && status.st_nlink == 1)
        (void)!fchown(fd, gift->user, -1);
    else if (is_file && gift->is_first) /* shared with processes that may stay root, or become others */
        admit(fd, gift->user, is_control || !strcmp(name, NAMES_FILE) ? ACL_READ | ACL_WRITE : ACL_READ);
    close(fd);
    return true;
}

/* The folders of `zprof run` do not count, since they admit the user. */
static bool anyone_can_reach(const char *path)
{
    char part[PATH_MAX];
    snprintf(part, sizeof part, "%s", path);
    for (char *slash; (slash = strrchr(part, '/')) && slash != part;) {
        struct stat status;
        *slash = '\0';
        if (!text_ends_with(part, RECORDING_ENDING) && (stat(part, &status) != 0 || !(status.st_mode & S_IXOTH)))
            return false;
    }
    return true;
}

void storage_hand_over(uid_t user)
{
    if (geteuid() || !user || !*storage_path())
        return;
    drain_stop(); /* or a file might be made as root after the others were given */
    GUARD_HOST();
    int directory = storage_open(".", O_RDONLY | O_DIRECTORY);
    if (directory < 0)
        return;
    struct stat status;
    if (user != NO_USER && fstat(directory, &status) == 0) {
        directory_visit(directory, give_file, &(struct gift){user, status.st_uid == 0});
        storage_change_owner(directory, user);
    }
    if (user == NO_USER || !anyone_can_reach(storage_path()))
        storage_hold(directory);
    close(directory);
}

void folder_admit_user(const char *folder, uid_t user)
{
    int directory = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (directory < 0)
        return;
    /* Made now, since the user is not to own it. */
    int control = openat(directory, CONTROL_FILE, O_RDONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    struct stat status;
    if (control >= 0 && fstat(control, &status) == 0 && status.st_nlink == 1)
        admit(control, user, ACL_READ | ACL_WRITE);
    if (control >= 0)
        close(control);
    /* Sticky, so that the user cannot replace what others have put there. */
    if (fstat(directory, &status) == 0)
        fchmod(directory, (status.st_mode & ALLPERMS) | S_ISVTX);
    admit(directory, user, ACL_READ | ACL_WRITE | ACL_EXECUTE);
    close(directory);
}
