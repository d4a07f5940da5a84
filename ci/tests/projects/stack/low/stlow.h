int stlow_get(void);
void stlow_set(int value);
