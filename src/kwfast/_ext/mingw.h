/* setup.py includes this first in every extension for Windows. */

#define MS_WIN64 /* which Python 3.11 defines only for Microsoft's compiler */
#include <_mingw.h>

/* With the older msvcrt.dll, getenv() would not be Python's, nor srand() liblinear's. */
#ifndef _UCRT
#error "kwfast needs a MinGW-w64 GCC that targets the UCRT, such as MSYS2's UCRT64"
#endif

/* A GCC with the win32 thread model frees a thread's variables before OpenMP's clean-up reads them, and the process
 * then crashes or cannot exit. This takes the place of the function that arranges it, at a few hundred bytes a thread.
 */
int __mingwthr_key_dtor(unsigned long key, void (*destructor)(void *)) { return 0; }
