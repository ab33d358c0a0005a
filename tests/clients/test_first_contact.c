/* Jobs that start with the primary rail already cut, and know only what clients exchange. */
#include "tests/clients/clients.h"

static void check_each_fault(const char *const *arguments, unsigned int bytes)
{
	const struct client client = { .arguments = arguments, .iterations = 1000, .bytes = bytes };

	for (size_t i = 0; i < NAMED_FAULTS; i++)
		check_first_contact(&client, &named_faults[i]);
}

static void by_gid(void)
{
	check_each_fault(STRINGS("ibv_rc_pingpong", "-g", "0"), 2 * 4096);
}

static void by_lid(void)
{
	check_each_fault(STRINGS("ibv_rc_pingpong"), 2 * 4096);
}

/* Only one end ever posts a request. */
static void one_sided(void)
{
	check_each_fault(STRINGS("ib_read_bw", "-F", "-N"), 64 * KIB);
}

static const struct test_case cases[] = {
	TEST_CASE(by_gid),
	TEST_CASE(by_lid),
	TEST_CASE(one_sided),
};

int main(int argc, char **argv)
{
	isolate_network();
	return test_main(argc, argv, cases, ARRAY_SIZE(cases));
}
