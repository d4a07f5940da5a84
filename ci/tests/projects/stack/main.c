#include <stdio.h>
#include <sttop.h>

int main(void) {
  stlow_set(5);
  printf("%d\n", sttop_get());
  return 0;
}
