cmake_minimum_required(VERSION 3.25)
project(round_trip LANGUAGES C)

find_package(pkg CONFIG REQUIRED)

add_executable(round_trip main.c)
target_link_libraries(round_trip PRIVATE pkg::pkg)
