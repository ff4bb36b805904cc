// A read-only view of a folder in which every call waits 1 ms, as on a network disk. Usage: slow_disk FOLDER MOUNT
#define FUSE_USE_VERSION 312
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fuse.h>
#include <unistd.h>

static const char *after_round_trip(const char *path) {
    usleep(1000);
    return path && path[1] ? path + 1 : ".";
}

static int or_error(long result) { return result < 0 ? -errno : result; }

static void *start(struct fuse_conn_info *connection, struct fuse_config *config) {
    config->use_ino = 1;  // files keep their identity from one mount to the next
    return NULL;
}

static int examine(const char *path, struct stat *found, struct fuse_file_info *file) {
    return or_error(lstat(after_round_trip(path), found));
}

static int list(const char *path, void *names, fuse_fill_dir_t add, off_t offset, struct fuse_file_info *file,
                enum fuse_readdir_flags flags) {
    DIR *folder = opendir(after_round_trip(path));
    if (!folder) return -errno;
    for (struct dirent *entry; (entry = readdir(folder));)
        add(names, entry->d_name, &(struct stat){.st_ino = entry->d_ino, .st_mode = DTTOIF(entry->d_type)}, 0, 0);
    return closedir(folder);
}

static int open_file(const char *path, struct fuse_file_info *file) {
    int descriptor = or_error(open(after_round_trip(path), O_RDONLY));
    file->fh = descriptor;
    return descriptor < 0 ? descriptor : 0;
}

static int read_file(const char *path, char *buffer, size_t size, off_t offset, struct fuse_file_info *file) {
    after_round_trip(path);
    return or_error(pread(file->fh, buffer, size, offset));
}

static int close_file(const char *path, struct fuse_file_info *file) { return close(file->fh); }

int main(int count, char **arguments) {
    if (count != 3 || chdir(arguments[1])) return 2;
    // fuse_main would leave the working folder, so the mount is made by hand.
    struct fuse_operations calls = {
        .init = start, .getattr = examine, .readdir = list, .open = open_file, .read = read_file, .release = close_file};
    struct fuse_args options = FUSE_ARGS_INIT(2, ((char *[]){arguments[0], "-oro"}));
    struct fuse *disk = fuse_new(&options, &calls, sizeof calls, NULL);
    if (!disk || fuse_mount(disk, arguments[2]) || fuse_set_signal_handlers(fuse_get_session(disk))) return 1;
    struct fuse_loop_config *threads = fuse_loop_cfg_create();
    fuse_loop_cfg_set_max_threads(threads, 512);
    fuse_loop_mt(disk, threads);
    fuse_unmount(disk);
}
