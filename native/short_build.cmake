# Shortens llama-cpp-python's build by leaving out what tokenloom never calls. libllama and ggml, which do
# all the work of a request, are compiled as they always are.
# Use: CMAKE_ARGS=-DCMAKE_PROJECT_llama_cpp_INCLUDE=/full/path/to/this/file
set(MTMD_VIDEO OFF CACHE BOOL "")
set(LLAMA_OPENSSL OFF CACHE BOOL "")

# libllama-common holds chat parsers, Jinja and an HTTP client. Only its memory fitting is wanted.
function(keep_only_fitting)
    set(exports "${CMAKE_BINARY_DIR}/fitting.map")
    file(WRITE "${exports}" [[{
        global: *common_fit_params*; *common_fit_measure*; *common_memory_breakdown_rows*;
                *common_log_set_verbosity_thold*;
        local: *;
    };]])
    get_target_property(sources llama-common SOURCES)
    list(FILTER sources INCLUDE REGEX "^(common|fit|json|log)\\.cpp$")
    get_target_property(libraries llama-common LINK_LIBRARIES)
    list(FILTER libraries EXCLUDE REGEX "httplib")
    set_target_properties(llama-common PROPERTIES SOURCES "${sources}" LINK_LIBRARIES "${libraries}")
    set_target_properties(cpp-httplib vendor-hash PROPERTIES EXCLUDE_FROM_ALL ON)
    target_compile_options(llama-common PRIVATE -O1 -ffunction-sections -fdata-sections)
    # The linker drops what fitting cannot reach, and fails if fitting needs a file that was left out.
    target_link_options(llama-common PRIVATE
        "LINKER:--gc-sections" "LINKER:--no-undefined" "LINKER:--version-script=${exports}")
endfunction()

# libmtmd's helpers decode files, which Pillow and soundfile do for us. Its models only describe graphs.
function(keep_only_encoders)
    get_target_property(sources mtmd SOURCES)
    list(FILTER sources EXCLUDE REGEX "mtmd-helper")
    get_target_property(libraries mtmd LINK_LIBRARIES)
    list(FILTER libraries EXCLUDE REGEX "vendor::")
    set_target_properties(mtmd PROPERTIES SOURCES "${sources}" LINK_LIBRARIES "${libraries}")
    target_compile_options(mtmd PRIVATE -O1)
    set(preprocessing "${CMAKE_SOURCE_DIR}/vendor/llama.cpp/tools/mtmd/mtmd")
    set_source_files_properties("${preprocessing}-image.cpp" "${preprocessing}-audio.cpp"
        TARGET_DIRECTORY mtmd PROPERTIES COMPILE_OPTIONS -O3)
    target_link_options(mtmd PRIVATE "LINKER:--no-undefined")
endfunction()

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    cmake_language(DEFER CALL keep_only_fitting)
    cmake_language(DEFER CALL keep_only_encoders)
endif()
