#include "core.h"

int first_count();

int next_count() {
  static int count = first_count();
  return count++;
}
