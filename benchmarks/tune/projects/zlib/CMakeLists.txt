cmake_minimum_required(VERSION 3.21)
project(app C)

add_library(z STATIC vendor/adler32.c vendor/crc32.c vendor/deflate.c vendor/inffast.c vendor/inflate.c
    vendor/inftrees.c vendor/trees.c vendor/zutil.c)
target_include_directories(z PUBLIC vendor)
# No C library's allocator, and no gzip wrapper, whose checksum has 9 kB of tables.
target_compile_definitions(z PUBLIC Z_SOLO NO_GZIP)

add_executable(app.elf driver.c support/print.c support/start.c)
target_include_directories(app.elf PRIVATE support)
target_link_libraries(app.elf z)
