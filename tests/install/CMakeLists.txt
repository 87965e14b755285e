# A user's project, made of the installed examples.
cmake_minimum_required(VERSION 3.24)
project(user C)
find_package(lighter REQUIRED)

set(offload -O2 -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu)
foreach(linkage lighter static)
  add_executable(${linkage} $ENV{EXAMPLES}/heat.c)
  target_compile_options(${linkage} PRIVATE ${offload})
  target_link_options(${linkage} PRIVATE ${offload})
  target_link_libraries(${linkage} PRIVATE lighter::${linkage} m)
endforeach()

add_subdirectory($ENV{EXAMPLES}/vendor vendor)
