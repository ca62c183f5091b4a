# What torch's build takes from no variable of the environment.

# Each kernel is compiled once, and not again for AVX2 and for AVX-512.
foreach(check C_HAS_AVX2 C_HAS_AVX512 CXX_HAS_AVX2 CXX_HAS_AVX512)
  foreach(attempt 1 2 3)
    set(${check}_${attempt} "" CACHE INTERNAL "")
  endforeach()
endforeach()

# Debian turns this on for its own packages. A wheel would hold each library three times.
set(HAVE_SOVERSION OFF CACHE BOOL "")
