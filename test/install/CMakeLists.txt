cmake_minimum_required(VERSION 3.16)
project(app C)

find_package(zprof 999 QUIET)
if(zprof_FOUND)
    message(FATAL_ERROR "a version that is too old was accepted")
endif()
find_package(zprof 0.1 REQUIRED)

add_executable(app app.c)
target_link_libraries(app PRIVATE zprof::zprof)
add_custom_target(profile ALL
    COMMAND zprof::command --version
    COMMAND ${CMAKE_COMMAND} -E env ZPROF_OUTPUT=trace.json LD_PRELOAD=$<TARGET_FILE:zprof::library> $<TARGET_FILE:app>)
add_dependencies(profile app)
