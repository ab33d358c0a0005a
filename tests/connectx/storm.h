/* The exactly-once checker through fault after fault. */
#pragma once

#include "tests/connectx/nics.h"

/*
 * Starts @load on the hosts that have been made, with @setting if that is not NULL. Then it cuts
 * the rail in use, with each kind of fault in turn, until the job has failed over @faults times.
 * The last cut stays, and the checker must pass. Every failover must name @mode.
 */
void storm(const char *const *load, const char *setting, const char *mode, int faults);
