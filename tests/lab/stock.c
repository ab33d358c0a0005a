#include "tests/lab/stock.h"

#include <string.h>

#include "tests/support/scratch.h"

static const struct stock {
	const char *name;
	unsigned int iterations;
	unsigned int bytes;
} stocks[STOCK_PROGRAMS] = {
	[STOCK_PINGPONG] = { "ibv_rc_pingpong", 500, 2 * 4 * KIB },
	[STOCK_WRITE] = { "ib_write_bw", 300, 64 * KIB },
	[STOCK_READ] = { "ib_read_bw", 300, 64 * KIB },
	[STOCK_SEND] = { "ib_send_bw", 300, 64 * KIB },
	[STOCK_ATOMIC] = { "ib_atomic_bw", 15000, 2 * sizeof(uint64_t) },
};

const char *stock_name(enum stock_program program)
{
	return stocks[program].name;
}

uint64_t stock_payload(enum stock_program program)
{
	return (uint64_t)stocks[program].iterations * stocks[program].bytes;
}

enum protocol stock_protocol(enum stock_program program, enum launch launch)
{
	return program == STOCK_ATOMIC && launch != BARE ? PROTOCOL_UD : PROTOCOL_RC;
}

/* Probes are datagrams too, but there are as many on the idle rail. */
static void await_datagrams(void)
{
	while (lab_carried(0, PROTOCOL_UD) < lab_carried(1, PROTOCOL_UD) + LAB_TELLING_BYTES)
		EXPECT(lab_carries(0, PROTOCOL_UD, 1));
}

void stock_start(enum stock_program program, enum launch launch, const char *const *settings)
{
	const char *name = stock_name(program);
	const char *count = formatted("%u", stocks[program].iterations);
	const char *const *pingpong = STRINGS(name, "-d", "rxe_%0", "-g", "1", "-n", count, "-c");
	const char *const *perftest =
		STRINGS(name, "-d", "rxe_%0", "-x", "1", "-n", count, "-F", "-N");

	if (!process_finds_program(name))
		test_skip("%s is not installed", name);
	lab_start(&(struct lab_side){ launch, program == STOCK_PINGPONG ? pingpong : perftest,
				      settings });
	if (stock_protocol(program, launch) == PROTOCOL_UD)
		await_datagrams();
	else
		EXPECT(lab_carries(0, PROTOCOL_RC, stock_payload(program) / 16));
}

bool stock_finishes(enum stock_program program)
{
	/* ibv_rc_pingpong -c reports invalid data, and succeeds all the same. */
	return job_wait(&scenario.job, 3 * LIMIT) == 0 &&
	       strstr(process_output(scenario.job.client),
		      formatted("%u ", stocks[program].iterations)) &&
	       !strstr(process_output(scenario.job.server), "invalid data");
}
