/* littlefs on flash that is kept in RAM: files, folders, attributes, a full disk, and cuts of the power. */
#include "driver.h"
#include "lfs.h"

enum { BLOCK_SIZE = 512, BLOCKS = 96, WORN_BLOCK = 40, CACHE_SIZE = 64, FILES = 24 };

static uint8_t flash[BLOCKS][BLOCK_SIZE];
static uint8_t read_cache[CACHE_SIZE], write_cache[CACHE_SIZE], file_cache[CACHE_SIZE], lookahead[8];
static uint8_t data[3000], copy[sizeof data];
/* The power fails when this reaches zero. It never does from below. */
static int writes_left;
static lfs_t lfs;
static lfs_file_t file;

static int read_flash(const struct lfs_config *c, lfs_block_t block, lfs_off_t at, void *to, lfs_size_t size) {
    memcpy(to, &flash[block][at], size);
    return 0;
}

static int write_flash(const struct lfs_config *c, lfs_block_t block, lfs_off_t at, const void *from,
                       lfs_size_t size) {
    if (writes_left == 0) return LFS_ERR_IO;
    writes_left--;
    memcpy(&flash[block][at], from, size);
    return 0;
}

static int erase_flash(const struct lfs_config *c, lfs_block_t block) {
    if (writes_left == 0) return LFS_ERR_IO;
    if (block == WORN_BLOCK) return LFS_ERR_CORRUPT;
    memset(flash[block], 0xff, BLOCK_SIZE);
    return 0;
}

static int sync_flash(const struct lfs_config *c) {
    return 0;
}

static const struct lfs_config config = {
    .read = read_flash,
    .prog = write_flash,
    .erase = erase_flash,
    .sync = sync_flash,
    .read_size = 16,
    .prog_size = 16,
    .block_size = BLOCK_SIZE,
    .block_count = BLOCKS,
    .block_cycles = 5,
    .cache_size = CACHE_SIZE,
    .lookahead_size = sizeof lookahead,
    .read_buffer = read_cache,
    .prog_buffer = write_cache,
    .lookahead_buffer = lookahead,
};

static int open_file(const char *path, int flags) {
    static const struct lfs_file_config buffers = {.buffer = file_cache};
    return lfs_file_opencfg(&lfs, &file, path, flags, &buffers);
}

static int save(const char *path, lfs_size_t size) {
    int error = open_file(path, LFS_O_WRONLY | LFS_O_CREAT | LFS_O_TRUNC);
    if (error) return error;
    lfs_ssize_t written = lfs_file_write(&lfs, &file, data, size);
    error = lfs_file_close(&lfs, &file);
    return written < 0 ? written : error;
}

static lfs_ssize_t load(const char *path) {
    CHECK(open_file(path, LFS_O_RDONLY) == 0);
    lfs_ssize_t size = lfs_file_read(&lfs, &file, copy, sizeof copy);
    CHECK(size == lfs_file_size(&lfs, &file) && memcmp(data, copy, size) == 0);
    CHECK(lfs_file_close(&lfs, &file) == 0);
    return size;
}

static const char *log_name(int number) {
    static char name[] = "logs/day-?";
    name[9] = 'a' + number;
    return name;
}

static void use_folders(void) {
    lfs_dir_t folder;
    struct lfs_info info;
    CHECK(lfs_mkdir(&lfs, "logs") == 0 && lfs_mkdir(&lfs, "old") == 0);
    CHECK(lfs_mkdir(&lfs, "logs") == LFS_ERR_EXIST);
    for (int i = 0; i < FILES; i++) CHECK(save(log_name(i), 2 * i * i) == 0);
    for (int i = 0; i < FILES; i++) CHECK(load(log_name(i)) == 2 * i * i);
    CHECK(lfs_rename(&lfs, log_name(20), "old/kept") == 0 && load("./logs/../old/kept") == 800);
    CHECK(lfs_remove(&lfs, "logs") == LFS_ERR_NOTEMPTY);

    CHECK(lfs_dir_open(&lfs, &folder, "logs") == 0 && lfs_dir_seek(&lfs, &folder, 2) == 0);
    while (lfs_dir_read(&lfs, &folder, &info) > 0) {
        absorb(info.name, strlen(info.name));
        absorb_number(info.size);
    }
    CHECK(lfs_dir_tell(&lfs, &folder) == FILES + 1 && lfs_dir_close(&lfs, &folder) == 0);
    for (int i = 0; i < FILES; i++) CHECK(lfs_remove(&lfs, log_name(i)) == (i == 20 ? LFS_ERR_NOENT : 0));
    CHECK(lfs_remove(&lfs, "logs") == 0 && lfs_stat(&lfs, "logs", &info) == LFS_ERR_NOENT);
    report("folders");
}

static void edit_a_file(void) {
    CHECK(save("notes", sizeof data) == 0 && open_file("notes", LFS_O_RDWR) == 0);
    for (int i = 0; i < 8; i++) {
        lfs_soff_t at = next_random() % (sizeof data - 100);
        fill_with_noise(data + at, 100);
        CHECK(lfs_file_seek(&lfs, &file, at, LFS_SEEK_SET) == at);
        CHECK(lfs_file_write(&lfs, &file, data + at, 100) == 100 && lfs_file_sync(&lfs, &file) == 0);
    }
    CHECK(lfs_file_truncate(&lfs, &file, 1700) == 0 && lfs_file_close(&lfs, &file) == 0);
    CHECK(load("notes") == 1700);
    CHECK(lfs_setattr(&lfs, "notes", 't', data, 12) == 0 && lfs_getattr(&lfs, "notes", 't', copy, 20) == 12);
    CHECK(lfs_removeattr(&lfs, "notes", 't') == 0);
    CHECK(lfs_getattr(&lfs, "notes", 't', copy, 20) == LFS_ERR_NOATTR);
    absorb(copy, 1700);
    report("edits");
}

static void fill_the_disk(void) {
    lfs_ssize_t written;
    CHECK(open_file("huge", LFS_O_WRONLY | LFS_O_CREAT | LFS_O_APPEND) == 0);
    while ((written = lfs_file_write(&lfs, &file, data, sizeof data)) > 0) absorb_number(written);
    CHECK(written == LFS_ERR_NOSPC && lfs_file_close(&lfs, &file) == 0);
    CHECK(lfs_remove(&lfs, "huge") == 0 && lfs_fs_gc(&lfs) == 0);
    absorb_number(lfs_fs_size(&lfs));
    report("full");
}

/* A file that is replaced by renaming must be whole, wherever the power fails. */
static void cut_the_power(void) {
    for (int writes = 0; writes < 24; writes++) {
        writes_left = writes;
        if (lfs_mkdir(&lfs, "new") != LFS_ERR_IO && save("new/notes", 300) == 0)
            if (lfs_rename(&lfs, "new/notes", "notes") == 0) lfs_remove(&lfs, "new");
        writes_left = -1;
        CHECK(lfs_mount(&lfs, &config) == 0 && lfs_fs_mkconsistent(&lfs) == 0);
        lfs_ssize_t size = load("notes");
        CHECK(size == 300 || size == 1700);
        absorb_number(size);
    }
    report("power");
}

static void exercise(void) {
    writes_left = -1;
    memset(flash, 0, sizeof flash);
    fill_with_noise(data, sizeof data);
    CHECK(lfs_mount(&lfs, &config) == LFS_ERR_CORRUPT);
    CHECK(lfs_format(&lfs, &config) == 0 && lfs_mount(&lfs, &config) == 0);
    use_folders();
    edit_a_file();
    fill_the_disk();
    cut_the_power();
    CHECK(lfs_unmount(&lfs) == 0);
    absorb(flash, sizeof flash);
    report("flash");
}
