/* Each argument names a scenario to run. A wrong result ends the program with status 1. */

#define _GNU_SOURCE
#include <fenv.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "halve.h"
#include "kernels.h"

#define CHECK(condition) \
  ((condition) ? (void)0 : (printf("line %d: %s\n", __LINE__, #condition), exit(1)))
#define SHOW_FAILURE(call, status, kernel) (CHECK(call == status), puts(kernel##_error()))

static void scale_rows(int64_t blocks, float factor) {
  enum { ROWS = 37 };
  float x[ROWS * 64 + 1];
  for (int i = 0; i <= ROWS * 64; i++) x[i] = (float)i;
  CHECK(scale(blocks, x, ROWS, factor) == PYPTO_OK && !*scale_error());
  for (int i = 0; i < ROWS * 64; i++) CHECK(x[i] == factor * (float)i);
  CHECK(x[ROWS * 64] == ROWS * 64);
}

static void blocks(void) {
  scale_rows(1, 2);
  scale_rows(5, -3);
  scale_rows(INT64_MAX, 0.5f);
}

static void second_object(void) {
  uint16_t x[16] = {0x4000, 0xc600}; /* 2 and -6 in FP16 */
  CHECK(halve(1, x) == PYPTO_OK && x[0] == 0x3c00 && x[1] == 0xc200);
}

static void parameters(void) {
  int64_t out[8], expected[8] = {-128, 4000000000, 1, -300, 0, -9, 1, 6};
  float floats[3];
  int16_t buffer[3] = {0, 0, -300};
  char nibbles[3] = {0};
  echo_Tiling tiling = {false, 1.5f, {7, 8, -9}, true};
  CHECK(echo(1, out, floats, buffer, sizeof buffer, nibbles, 6, -128, 4000000000u, true, 2049.5f,
             259.0f, &tiling) == PYPTO_OK);
  CHECK(!memcmp(out, expected, sizeof out) && !tiling.switch_);
  CHECK(floats[0] == 2050 && floats[1] == 260 && floats[2] == 1.5f);
}

static void bad_arguments(void) {
  float x[64] = {1};
  int64_t out[8];
  echo_Tiling tiling = {0};
  SHOW_FAILURE(scale(0, x, 1, 2), PYPTO_BAD_ARGUMENT, scale);
  SHOW_FAILURE(scale(1, x, -1, 2), PYPTO_BAD_ARGUMENT, scale);
  SHOW_FAILURE(scale(1, x, INT64_C(1) << 56, 2), PYPTO_BAD_ARGUMENT, scale);
  SHOW_FAILURE(echo(1, out, x, x, 8, x, 3, 0, 0, 0, 0, 0, &tiling), PYPTO_BAD_ARGUMENT, echo);
  SHOW_FAILURE(echo(1, out, x, x, SIZE_MAX, x, 2, 0, 0, 0, 0, 0, 0), PYPTO_BAD_ARGUMENT, echo);
  SHOW_FAILURE(echo(1, out, x, x, 8, x, 2, 0, 0, 0, 0, 0, NULL), PYPTO_BAD_ARGUMENT, echo);
  setenv("PYPTO_NUM_THREADS", "2x", 1);
  SHOW_FAILURE(scale(2, x, 1, 2), PYPTO_BAD_ARGUMENT, scale);
  setenv("PYPTO_NUM_THREADS", " 2 ", 1);
  CHECK(x[0] == 1 && scale(2, NULL, -1, 2) == PYPTO_OK && !*scale_error());
}

static void mixed(void) {
  int64_t cells[3 * 33] = {0};
  CHECK(ping_pong(33, cells, 3 * 33, 3, 3) == PYPTO_OK);
  for (int block = 0; block < 33; block++)
    CHECK(cells[3 * block] == (block < 32 ? 42 * (4 * block + 1) : 0));
}

static void waiting_blocks(void) {
  int64_t ring[64];
  for (int i = 0; i < 64; i++) ring[i] = i;
  CHECK(rotate(64, ring, 64) == PYPTO_OK);
  for (int i = 0; i < 64; i++) CHECK(ring[i] == (i + 1) % 64);
}

static void faults(void) {
  int64_t out[12] = {0};
  SHOW_FAILURE(free_(8, out, 8, 3), PYPTO_FAULT, free);
  SHOW_FAILURE(ping_pong(1, out, 12, 3, 2), PYPTO_FAULT, ping_pong);
  CHECK(free_(2, out, 8, 2) == PYPTO_OK && !*free_error() && out[0] == 30 && out[1] == 60);
}

static void warnings(void) {
  int64_t out[3] = {0};
  for (int i = 0; i < 2; i++) CHECK(free_(5, out, 2, 5) == PYPTO_OK);
  CHECK(out[0] == 12 && out[1] == 15 && out[2] == 0);
}

static void prints(void) { CHECK(greet(2, 10) == PYPTO_OK); }

static void *call_often(void *number) {
  int64_t block = *(int *)number, out[8];
  char ending[32];
  sprintf(ending, "(block %d)", (int)block);
  for (int i = 0; i < 30; i++) {
    CHECK(free_(8, out, 8, block) == PYPTO_FAULT);
    scale_rows(3, (float)block);
    mixed();
    CHECK(strstr(free_error(), ending));
  }
  return NULL;
}

static void callers(void) {
  pthread_t threads[4];
  int numbers[4] = {1, 2, 3, 4};
  for (int i = 0; i < 4; i++) CHECK(!pthread_create(threads + i, NULL, call_often, numbers + i));
  for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
}

static void after_fork(void) {
  int status;
  blocks();
  if (!fork()) {
    blocks();
    _exit(0);
  }
  CHECK(wait(&status) > 0 && status == 0);
}

static void rounding_mode(void) {
  float x[64] = {3};
  fesetround(FE_UPWARD);
  CHECK(scale(1, x, 1, 0x1.555556p-2f) == PYPTO_OK && fegetround() == FE_UPWARD);
  fesetround(FE_TONEAREST);
  CHECK(x[0] == 1);
}

static long mapped_pages(void) {
  long pages = 0;
  FILE *file = fopen("/proc/self/statm", "r");
  CHECK(file && fscanf(file, "%ld", &pages) == 1);
  fclose(file);
  return pages;
}

static void no_growth(void) {
  uint16_t x[4] = {0};
  long before = 0;
  CHECK(freopen("/dev/null", "w", stdout));
  for (int i = 0; i < 200; i++) {
    if (i == 10) before = mapped_pages();
    CHECK(show(1, x, 500, 0) == PYPTO_OK);
    blocks();
    faults();
    waiting_blocks();
  }
  CHECK(mapped_pages() == before);
}

static void no_memory(void) {
  int64_t ring[64] = {0};
  struct rlimit limit;
  getrlimit(RLIMIT_AS, &limit);
  limit.rlim_cur = (rlim_t)(mapped_pages() * sysconf(_SC_PAGESIZE) + (12 << 20));
  CHECK(!setrlimit(RLIMIT_AS, &limit));
  SHOW_FAILURE(rotate(64, ring, 64), PYPTO_NO_MEMORY, rotate);
  blocks(); /* There is room for cores, but not for the stack of a thread. */
}

int main(int count, char **names) {
#define SCENARIO(name) if (!strcmp(names[i], #name)) name(); else
  for (int i = 1; i < count; i++) {
    SCENARIO(blocks) SCENARIO(second_object) SCENARIO(parameters) SCENARIO(bad_arguments)
    SCENARIO(mixed) SCENARIO(waiting_blocks) SCENARIO(faults) SCENARIO(warnings) SCENARIO(prints)
    SCENARIO(callers) SCENARIO(after_fork) SCENARIO(rounding_mode) SCENARIO(no_growth)
    SCENARIO(no_memory) return 2;
  }
  return 0;
}
