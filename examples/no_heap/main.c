/* Reads frames from standard input, and writes the odds of each word for each. It has no heap,
   so it does without stdio, which would allocate its buffers. */
#include <stddef.h>
#include <unistd.h>

#include "spotter.h"

static _Alignas(SPOTTER_MAIN_WORKSPACE_ALIGNMENT) char workspace[SPOTTER_MAIN_WORKSPACE_BYTES];
static float window[SPOTTER_MAIN_IN_WINDOW_ELEMENTS], hidden[SPOTTER_MAIN_IN_HIDDEN_ELEMENTS];
static float frame[SPOTTER_MAIN_IN_FRAME_ELEMENTS], odds[SPOTTER_MAIN_OUT_ODDS_ELEMENTS];

static bool read_frame(void) {
  for (size_t done = 0; done < sizeof frame;) {
    ssize_t count = read(STDIN_FILENO, (char *)frame + done, sizeof frame - done);
    if (count <= 0) return false;
    done += (size_t)count;
  }
  return true;
}

int main(void) {
  while (read_frame()) {
    if (spotter_main(frame, window, hidden, odds, workspace) != INSITU_OK) return 1;
    if (write(STDOUT_FILENO, odds, sizeof odds) != sizeof odds) return 1;
  }
  return 0;
}
