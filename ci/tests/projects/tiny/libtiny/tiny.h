int tiny_answer(void);
