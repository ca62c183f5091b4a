#pragma once

extern "C" int at_add(int a, int b);
extern "C" int at_answer();
