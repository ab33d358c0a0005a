/*
 * Jobs that a launcher spreads over the testbed's two hosts, which are called host-a and host-b.
 * Those names lead to the management link. The launcher runs on host a, and reaches the other with
 * remote-shell. There is one job at a time; a step that fails shows its output and ends the case.
 */
#pragma once

#include "tests/support/program.h"
#include "tests/support/runner.h"
#include "tests/support/scratch.h"
#include "tools/testbed/testbed.h"

/* Stands in for test_main(). */
int cluster_main(int argc, char **argv, const struct test_case *cases, size_t count);

/*
 * Makes new hosts, and starts the shell @command in a new directory. Its environment has @settings,
 * and the paths $TANDEM and $REMOTE_SHELL.
 */
void cluster_start(const char *command, const char *const *settings);

/* The path of @name in that directory, for the next job too. */
const char *cluster_file(const char *name);

/*
 * Cuts the rail in use @count times, each with the next kind of fault, once it has carried @stride
 * bytes. Returns when as many have taken the other rail; the last cut stays.
 */
void cluster_cut(unsigned int count, uint64_t stride);

/*
 * Waits for the job to succeed, and returns what it printed on both streams. The rails must have
 * carried @payload bytes, and the management link little. Tandem must have spoken only of the cuts.
 */
const char *cluster_finish(uint64_t payload);

/* The same for a job that must fail, having moved no data. */
const char *cluster_fail(void);
