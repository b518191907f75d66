/* Preloaded into each program of a build. One that is nvcc, or is handed nvcc, writes its command to a file:
   its folder, the variables that nvcc reads, and its arguments, each ended by a zero byte. */
#define _GNU_SOURCE
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void put(FILE *file, const char *word) { fwrite(word, 1, strlen(word) + 1, file); }

__attribute__((constructor)) static void observe(int count, char **arguments, char **variables) {
  const char *folder = getenv("CUDA_LSP_CAPTURE");
  int at = 0;
  while (at < count && strcmp(basename(arguments[at]), "nvcc")) ++at;
  char path[PATH_MAX];
  if (!folder || at > 1 || at == count) return;
  snprintf(path, sizeof path, "%s/XXXXXX", folder);
  FILE *file = fdopen(mkstemp(path), "w");
  if (!file) return;
  put(file, getcwd(path, sizeof path) ? path : "");
  for (; *variables; ++variables)
    if (!strncmp(*variables, "NVCC_", 5)) put(file, *variables);
  put(file, at == 0 && realpath("/proc/self/exe", path) && !strcmp(basename(path), "nvcc") ? path : arguments[at]);
  while (++at < count) put(file, arguments[at]);
  fclose(file);
}
