cmake_minimum_required(VERSION 3.26)
project(opprof LANGUAGES CXX ASM)

option(OPPROF_WERROR "Treat compiler warnings as errors" OFF)
find_package(Python REQUIRED COMPONENTS Interpreter Development.SABIModule)

set(agent ${CMAKE_CURRENT_SOURCE_DIR}/instrument)
set(native ${agent}/native)
set(layout_header ${CMAKE_CURRENT_BINARY_DIR}/layout.h)
add_custom_command(
  OUTPUT ${layout_header}
  COMMAND Python::Interpreter -B ${native}/write_layout_header.py ${layout_header}
  DEPENDS ${native}/write_layout_header.py ${agent}/layout.py ${agent}/gpu_layout.py
    ${agent}/collective_layout.py ${agent}/memory_layout.py ${agent}/note_layout.py
    ${agent}/frameworks.py)

# NVIDIA's headers come from their wheels, which are build requirements. Nothing of theirs is linked.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import nvidia.cu13 as found; print(*found.__path__, sep=';', end='')"
  OUTPUT_VARIABLE cuda_folders COMMAND_ERROR_IS_FATAL ANY)
list(TRANSFORM cuda_folders APPEND /include)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(cpu_header arch/x86_64/cpu.h)
  set(cpu_sources ${native}/arch/x86_64/trampoline.S)
  set(stub_source ${native}/arch/x86_64/attach_stub.S)
else()
  set(cpu_header arch/generic/cpu.h)
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${agent}/*.cpp)
list(REMOVE_ITEM sources ${native}/cuda/injection.cpp)
python_add_library(_native MODULE USE_SABI 3.10 WITH_SOABI ${layout_header} ${cpu_sources} ${sources})

set_target_properties(_native PROPERTIES
  CXX_STANDARD 17 CXX_STANDARD_REQUIRED ON CXX_VISIBILITY_PRESET hidden
  INTERPROCEDURAL_OPTIMIZATION ON)
target_include_directories(_native PRIVATE ${CMAKE_CURRENT_BINARY_DIR} ${native} ${agent})
target_include_directories(_native SYSTEM PRIVATE ${cuda_folders})
target_compile_definitions(_native PRIVATE OPPROF_CPU_HEADER="${cpu_header}")
target_compile_options(_native PRIVATE
  "$<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions;-fno-rtti;-fno-threadsafe-statics;-fno-plt>"
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-Wconversion>"
  "$<$<BOOL:${OPPROF_WERROR}>:-Werror>")

# The agent loads before the program's libraries. If it pulled in the system's libstdc++, a program
# that brings a newer one would fail to start. Hooks can fire until exit, hence nodelete.
target_link_options(_native PRIVATE
  -static-libstdc++ -static-libgcc -Wl,--as-needed -Wl,--exclude-libs,ALL -Wl,-z,nodelete)
target_link_libraries(_native PRIVATE pthread dl)

add_library(cuda_injection MODULE ${native}/cuda/injection.cpp)
set_target_properties(cuda_injection PROPERTIES PREFIX "opprof_")
target_compile_definitions(cuda_injection PRIVATE OPPROF_NATIVE_FILE="$<TARGET_FILE_NAME:_native>")
target_link_options(cuda_injection PRIVATE -static-libstdc++ -static-libgcc -Wl,--as-needed)
target_link_libraries(cuda_injection PRIVATE dl)

install(TARGETS _native cuda_injection DESTINATION opprof/instrument)

# Bare machine code, to be copied into another process.
if(stub_source)
  add_custom_command(
    OUTPUT attach_stub.bin
    COMMAND ${CMAKE_ASM_COMPILER} -c ${stub_source} -o attach_stub.o
    COMMAND ${CMAKE_OBJCOPY} -O binary -j .text attach_stub.o attach_stub.bin
    DEPENDS ${stub_source})
  add_custom_target(attach_stub ALL DEPENDS attach_stub.bin)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/attach_stub.bin DESTINATION opprof/instrument)
endif()
