cmake_minimum_required(VERSION 3.16)
project(stats C CXX)

add_library(stats STATIC src/stats.c)
target_include_directories(stats PUBLIC include)
target_compile_definitions(stats PRIVATE SCALE=100)
target_compile_options(stats PRIVATE -Oz -g -Wall -Werror)

add_executable(demo src/main.cpp)
target_link_libraries(demo stats)
target_compile_options(demo PRIVATE -Oz -fno-pic -ffunction-sections)
target_link_options(demo PRIVATE -no-pie)
