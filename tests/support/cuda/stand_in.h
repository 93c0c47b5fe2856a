/* A libcuda.so.1 for machines with no GPU, with the real driver's answers and its hazards.
 *
 * Its memory faults when the CPU touches it, and its streams run late, on threads. CUDA_STAND_IN adds a
 * hazard:
 *
 *   one-queue      all streams share one queue, as under CUDA_DEVICE_MAX_CONNECTIONS=1
 *   module-loads   a thread keeps loading modules, as a program's first launches do
 *
 * A module load, a free and an unregistration each hold up every other call until all streams have drained.
 */
#ifndef XYLEM_TESTS_STAND_IN_H
#define XYLEM_TESTS_STAND_IN_H

#include <cuda.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The real driver has none of these. */

/* Where the CPU can reach the GPU's memory, for a host function that plays a kernel. Null for other memory.
 */
void *cuda_stand_in_backing(CUdeviceptr address);
size_t cuda_stand_in_pinned_bytes(void);

/* As after a kernel's illegal access: no stream runs any more, and every call fails. */
void cuda_stand_in_fault(void);

/* Of this thread's next calls that queue work, the one with this number fails. They count from 1, and 0 is
 * none. Gives what was left of the last count, which is 0 if its call has failed. */
unsigned cuda_stand_in_refuse(unsigned step);

#ifdef __cplusplus
}
#endif

#endif
