#include "core.h"

int main() { return next_count(); }
