#include <stdio.h>

#include "quirky.h"

int main(void) {
  printf("%d %d\n", quirky_answer(), quirky_base());
  return 0;
}
