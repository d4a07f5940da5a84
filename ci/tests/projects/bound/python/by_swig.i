%module by_swig
%{
#include "core.h"
%}
int next_count();
