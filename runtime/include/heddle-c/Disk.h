/*===- Disk.h - The C API of values that live in a directory --------------===*/

#ifndef HEDDLE_C_DISK_H
#define HEDDLE_C_DISK_H

#include "heddle-c/Runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/** Reserves zeroed space in a file without a name, and maps it. The directory
 * is made if need be. A plan moves such memory with file I/O, and never touches
 * the mapping. The space is gone when the process ends, however it ends. */
HEDDLE_RUNTIME_API HeddleStatus heddleDiskAllocate(const char *directory,
                                                   size_t size, void **memory);

HEDDLE_RUNTIME_API void heddleDiskFree(void *memory);

/** As memcpy, but a side that lies in such space is read or written past the
 * page cache. */
HEDDLE_RUNTIME_API HeddleStatus heddleDiskCopy(void *to, const void *from,
                                               size_t size);

#ifdef __cplusplus
}
#endif

#endif /* HEDDLE_C_DISK_H */
