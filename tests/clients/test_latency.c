/* perftest's latency tests, with no fault and through each. */
#include "tests/clients/clients.h"

#define ITERATIONS 15000
/* Large enough for the payload to stand out from probes in the interfaces' counters. */
#define SIZE 1024
#define SIZE_OPTION "--size=1024"

static void check_latency(const char *const *arguments, unsigned int bytes)
{
	check_every_way(&(struct client){
		.arguments = arguments, .iterations = ITERATIONS, .bytes = bytes });
}

static void send_latency(void)
{
	check_latency(STRINGS("ib_send_lat", "-F", SIZE_OPTION), 2 * SIZE);
}

static void write_latency(void)
{
	check_latency(STRINGS("ib_write_lat", "-F", SIZE_OPTION), 2 * SIZE);
}

static void read_latency(void)
{
	check_latency(STRINGS("ib_read_lat", "-F", SIZE_OPTION), SIZE);
}

static void atomic_latency(void)
{
	check_latency(STRINGS("ib_atomic_lat", "-F"), 2 * sizeof(uint64_t));
}

static const struct test_case cases[] = {
	TEST_CASE(send_latency),
	TEST_CASE(write_latency),
	TEST_CASE(read_latency),
	TEST_CASE(atomic_latency),
};

int main(int argc, char **argv)
{
	isolate_network();
	return test_main(argc, argv, cases, ARRAY_SIZE(cases));
}
