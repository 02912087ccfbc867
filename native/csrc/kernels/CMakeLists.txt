# Builds the kernels once for each instruction set, against the llama.cpp that llama_build installed in LLAMA.
cmake_minimum_required(VERSION 3.21)
project(tokenloom_kernels CXX)
include(CheckCXXSourceCompiles)

set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
if(APPLE)
    set(CMAKE_INSTALL_RPATH "@loader_path")
else()
    set(CMAKE_INSTALL_RPATH "$ORIGIN")
endif()
file(GLOB ggml_base "${LLAMA}/lib/libtokenloom-ggml-base.*")
install(DIRECTORY DESTINATION lib)

# Does nothing where the compiler, or the architecture that it builds for, lacks the instruction set.
function(add_kernels name macro)
    list(JOIN ARGN " " CMAKE_REQUIRED_FLAGS)
    check_cxx_source_compiles("int main() { return ${macro}; }" has${macro})
    if(NOT has${macro})
        return()
    endif()
    add_library(${name} MODULE attention.cpp backend.cpp matrix.cpp packing.cpp products.cpp)
    set_target_properties(${name} PROPERTIES
        PREFIX libtokenloom-kernels- CXX_STANDARD 17 CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
    target_include_directories(${name} SYSTEM PRIVATE "${LLAMA}/include" "${LLAMA}/private" "${LLAMA}/private/ggml-cpu")
    target_compile_definitions(${name} PRIVATE GGML_SHARED)
    # A compiler that fused operations as it pleased could round one width of a kernel unlike another.
    target_compile_options(${name} PRIVATE ${ARGN} -ffp-contract=off -fno-math-errno -fno-trapping-math
        $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
    target_link_libraries(${name} PRIVATE "${ggml_base}" ${CMAKE_DL_LIBS})
    install(PROGRAMS $<TARGET_FILE:${name}> DESTINATION lib)
endfunction()

set(avx2 -mavx2 -mfma -mf16c)
add_kernels(avx2 __AVX2__ ${avx2})
add_kernels(avx-vnni __AVXVNNI__ ${avx2} -mavxvnni)
add_kernels(avx512-vnni __AVX512VNNI__ ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
add_kernels(neon-dotprod __ARM_FEATURE_DOTPROD -march=armv8.2-a+dotprod)
