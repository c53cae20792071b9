// Stands in for NVIDIA's driver or AMD's, by the name under which it is built. Its one block of
// device memory is really the host's, so that any MPI can use it.
#include <stdint.h>

char device_memory[64 << 20];

static int on_device(const void *at) { return (uintptr_t)at - (uintptr_t)device_memory < sizeof device_memory; }

int cuPointerGetAttributes(unsigned n, const int *attributes, void **values, const void *at) {
  if (n != 1 || attributes[0] != 2) return 1;
  *(unsigned *)values[0] = on_device(at) ? 2 : 0;
  return 0;
}

int hsa_amd_pointer_info(const void *at, uint32_t *info, void *allocate, void *agents, void *accessible) {
  if (info[0] < 8) return 0x1001;
  info[1] = on_device(at);
  return 0;
}
