# zprof::zprof    the headers; all that a program links to
# zprof::library  libzprof.so, as in LD_PRELOAD=$<TARGET_FILE:zprof::library>
# zprof::command  the zprof command, for add_test() and add_custom_command()
if(NOT TARGET zprof::zprof)
    get_filename_component(_zprof_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
    get_filename_component(_zprof_prefix "${_zprof_prefix}/../../.." ABSOLUTE)

    add_library(zprof::zprof INTERFACE IMPORTED)
    set_target_properties(zprof::zprof PROPERTIES
        INTERFACE_INCLUDE_DIRECTORIES "${_zprof_prefix}/include"
        INTERFACE_LINK_LIBRARIES "${CMAKE_DL_LIBS}")

    add_library(zprof::library SHARED IMPORTED)
    set_target_properties(zprof::library PROPERTIES IMPORTED_LOCATION "${_zprof_prefix}/lib/libzprof.so")

    add_executable(zprof::command IMPORTED)
    set_target_properties(zprof::command PROPERTIES IMPORTED_LOCATION "${_zprof_prefix}/bin/zprof")
    unset(_zprof_prefix)
endif()
