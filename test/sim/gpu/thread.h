/* What a kernel's thread asks of the simulator. primitives.cuh is a thin layer over this. */
#ifndef LAMPO_SIM_THREAD_H
#define LAMPO_SIM_THREAD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { SIM_POLLS_PER_CHECK = 8 };

typedef void (*sim_kernel_body)(const void *args);
void sim_register_kernel(const char *name, uint32_t max_width, size_t argument_bytes,
                         sim_kernel_body body);

struct sim_position {
    uint32_t column;
    uint32_t block;
    uint32_t width;
    uint32_t blocks;
    bool awaited_previous_kernel;
};

/* The running thread's. */
extern struct sim_position *sim_position;

void sim_stop_thread(void); /* Never returns. */
void sim_yield_thread(void);
uint64_t sim_now_ns(void);
uint32_t sim_warp_votes(bool vote);
uint32_t sim_warp_read(uint32_t value, uint32_t source_lane);
void sim_block_barrier(void);
float *sim_block_scratch(void);

uint64_t sim_load_scalar(const void *from, size_t bytes);
void sim_store_scalar(void *to, uint64_t value, size_t bytes);
void sim_load_cell(const void *from, void *cell);
void sim_store_cell(void *to, const void *cell);
void sim_multicast_cell(void *to, const void *cell);
void sim_load_line(const void *from, void *cell);
void sim_store_line(void *to, const void *cell);

#ifdef __cplusplus
}
#endif

#endif
