#pragma once

#if __cplusplus < 201402L
#error C++14 or later compatible compiler is required to use ATen.
#endif

extern "C" int at_add(int a, int b);
extern "C" int at_answer();
