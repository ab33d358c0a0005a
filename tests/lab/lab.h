/*
 * The steps that tests in the lab's guest are written in. Hosts a and b are two processes, told
 * apart by the devices that they use. The job is scenario.job, so the steps of scenario.h that need
 * no testbed work too: EXPECT(), makes_progress(), lasts(), both_say(), scenario_finish().
 */
#pragma once

#include "tests/faults/scenario.h"
#include "tests/lab/network.h"

enum launch {
	BARE,
	DRIVERS_ALONE, /* IBV_DRIVERS names the provider, and that is all */
	UNDER_RUN,     /* tandem run */
};

/*
 * In arguments and settings, % stands for the host's letter. The settings follow these:
 * TANDEM_CONFIG=/dev/null, TANDEM_RAILS=rxe_%0,rxe_%1 and TANDEM_CONTACT=%2.
 */
struct lab_side {
	enum launch launch;
	const char *const *arguments;
	const char *const *settings;
};

/* The checker's command line for rail 0. Later options override earlier ones. */
#define LAB_CHECKER(...)                                                               \
	CHECKER_WITH("--interval=50", "--device=rxe_%0", "--gid-index=1", "--lenient", \
		     ##__VA_ARGS__)

/* A fault of rail 0, named from where host a stands. */
struct lab_cut {
	const char *name;
	enum end end;
	enum lab_fault fault;
};

/* Every kind of fault of a link. The removal of a device is not among them. */
#define LAB_CUTS 8
extern const struct lab_cut lab_cuts[LAB_CUTS];

/* Stands in for test_main(). */
int lab_main(int argc, char **argv, const struct test_case *cases, size_t count);

/* Whether the long set runs. In the short one, a case takes a sample of what it covers. */
bool lab_is_long(void);

/* Ends the last job, undoes every fault, and starts the counters from zero. */
void lab_begin(void);

/* Starts the server on host b and the client on host a. They meet over rail 2. */
void lab_start(const struct lab_side *both);
void lab_start_unlike(const struct lab_side *client, const struct lab_side *server);

void lab_cut(enum end end, enum lab_fault fault);
void lab_heal(enum end end);

/* The bytes that have crossed @rail since lab_begin(), both directions together. */
uint64_t lab_carried(unsigned int rail, enum protocol protocol);

/* Waits until @bytes more have crossed. False if the job or LIMIT ends first. */
bool lab_carries(unsigned int rail, enum protocol protocol, uint64_t bytes);
