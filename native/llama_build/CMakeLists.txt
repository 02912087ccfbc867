# Builds the parts of llama.cpp that tokenloom calls, under names that no other copy has.
cmake_minimum_required(VERSION 3.21)
project(tokenloom_llama C CXX)

option(TOKENLOOM_PORTABLE "Build for every CPU of this architecture, and choose at run time" OFF)
if(TOKENLOOM_PORTABLE)
    set(GGML_NATIVE OFF CACHE BOOL "")
    set(GGML_BACKEND_DL ON CACHE BOOL "")
    set(GGML_CPU_ALL_VARIANTS ON CACHE BOOL "")
endif()
# Each takes half a minute, and is for rare CPUs or differs from its neighbour in features that ggml hardly uses.
set(unwanted_variants "-(x64|ivybridge|piledriver|cannonlake|icelake|cooperlake|armv9.*)$")

set(BUILD_SHARED_LIBS ON)
set(LLAMA_BUILD_COMMON ON CACHE BOOL "")
set(LLAMA_BUILD_MTMD ON CACHE BOOL "")
set(LLAMA_OPENSSL OFF CACHE BOOL "")
set(MTMD_VIDEO OFF CACHE BOOL "")
# The source is in no repository, and Git would describe one that lies around it.
set(GIT_EXE OFF)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
if(APPLE)
    set(CMAKE_INSTALL_RPATH "@loader_path")
else()
    set(CMAKE_INSTALL_RPATH "$ORIGIN")
endif()
# The loader would share GCC's "unique" symbols with any other llama.cpp in the process.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fno-gnu-unique>)
add_subdirectory("${LLAMA_SOURCE}" llama.cpp EXCLUDE_FROM_ALL)

function(filter_property target property mode pattern)
    get_target_property(items ${target} ${property})
    list(FILTER items ${mode} REGEX "${pattern}")
    set_target_properties(${target} PROPERTIES ${property} "${items}")
endfunction()

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    # libllama-common holds chat parsers, Jinja and an HTTP client. Only its memory fitting is wanted.
    filter_property(llama-common SOURCES INCLUDE "^(common|fit|json|log)\\.cpp$")
    filter_property(llama-common LINK_LIBRARIES EXCLUDE httplib)
    file(CONFIGURE OUTPUT fitting.map CONTENT [[{
        global: *common_fit_params*; *common_fit_measure*; *common_memory_breakdown_rows*;
                *common_log_set_verbosity_thold*;
        local: *;
    };]])
    target_compile_options(llama-common PRIVATE -O1 -ffunction-sections -fdata-sections)
    # The linker drops what fitting cannot reach, and fails if fitting needs a file that was left out.
    target_link_options(llama-common PRIVATE
        "LINKER:--gc-sections" "LINKER:--no-undefined" "LINKER:--version-script=${CMAKE_BINARY_DIR}/fitting.map")

    # libmtmd's helpers decode files, which Pillow and soundfile do for us. Its models only describe graphs.
    filter_property(mtmd SOURCES EXCLUDE mtmd-helper)
    filter_property(mtmd LINK_LIBRARIES EXCLUDE vendor::)
    target_compile_options(mtmd PRIVATE -O1)
    set_source_files_properties("${LLAMA_SOURCE}/tools/mtmd/mtmd-image.cpp" "${LLAMA_SOURCE}/tools/mtmd/mtmd-audio.cpp"
        TARGET_DIRECTORY mtmd PROPERTIES COMPILE_OPTIONS -O3)
    target_link_options(mtmd PRIVATE "LINKER:--no-undefined")
endif()

file(CONFIGURE OUTPUT nothing.c CONTENT "typedef int nothing;\n")
foreach(target llama llama-common mtmd ggml ggml-base ${GGML_AVAILABLE_BACKENDS})
    if(target MATCHES "${unwanted_variants}")
        # ggml depends on each variant, and CMake cannot take a dependency back. The compiler may not know its CPU.
        set_target_properties(${target} PROPERTIES SOURCES "${CMAKE_BINARY_DIR}/nothing.c" COMPILE_OPTIONS "")
        continue()
    endif()
    # A version would bring links, which a wheel can hold only as copies.
    set_property(TARGET ${target} PROPERTY VERSION)
    set_property(TARGET ${target} PROPERTY SOVERSION)
    set_target_properties(${target} PROPERTIES PREFIX libtokenloom- EXCLUDE_FROM_ALL OFF)
    install(PROGRAMS $<TARGET_FILE:${target}> DESTINATION lib)
endforeach()
install(DIRECTORY "${LLAMA_SOURCE}/ggml/include/" "${LLAMA_SOURCE}/include/" DESTINATION include)
install(FILES "${LLAMA_SOURCE}/tools/mtmd/mtmd.h" DESTINATION include)
# Our kernels are written against these.
install(DIRECTORY "${LLAMA_SOURCE}/ggml/src/" DESTINATION private
    FILES_MATCHING REGEX "/(ggml-impl|ggml-backend-impl|ggml-cpu-impl|traits)\\.h$")
install(FILES "${LLAMA_SOURCE}/LICENSE" DESTINATION licenses)
install(DIRECTORY "${LLAMA_SOURCE}/licenses/" DESTINATION licenses)
