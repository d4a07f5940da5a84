int quirky_base(void);
int quirky_answer(void);
