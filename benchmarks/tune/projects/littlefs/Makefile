SOURCES = driver.c vendor/lfs.c vendor/lfs_util.c
CPPFLAGS = -DLFS_NO_MALLOC -DLFS_NO_ASSERT -DLFS_NO_DEBUG -DLFS_NO_WARN -DLFS_NO_ERROR
CFLAGS = -g

include support/rules.mk
