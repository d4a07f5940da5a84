#include <stlow.h>
#include <stunits.h>

int stmid_get(void);
