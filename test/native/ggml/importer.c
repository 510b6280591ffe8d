#include <unistd.h>

int parentProcess(void) { return getppid(); }
