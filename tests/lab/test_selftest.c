/* `tandem selftest` qualifies rxe. The short set takes one pair of NICs, in the mode they offer. */
#include <stdio.h>

#include "tests/lab/lab.h"

static const char *passes(const char *const *settings)
{
	const char *output;

	lab_begin();
	lab_start(
		&(struct lab_side){ .launch = BARE,
				    .arguments = STRINGS(TANDEM_COMMAND, "selftest", "--seconds=2"),
				    .settings = settings });
	EXPECT(job_wait(&scenario.job, 5 * LIMIT) == 0);
	output = process_output(scenario.job.client);
	fputs(output, stdout);
	CHECK_CONTAINS(output, "Verdict: PASSED");
	return output;
}

static void rxe_passes(void)
{
	const char *output = passes(NULL);

	CHECK_CONTAINS(output, "rxe_a0->rxe_b0  rxe_a1->rxe_b1  PSN/PSN");
	CHECK_CONTAINS(output, "lenient");
	CHECK_CONTAINS(output, "b/s\nrxe_a1->rxe_b1"); /* the bare device's */
	CHECK_LACKS(output, "failed");
	for (unsigned int rail = 0; rail < 2; rail++) {
		EXPECT(lab_carried(rail, PROTOCOL_RC) > MIB);
		EXPECT(lab_carried(rail, PROTOCOL_TCP) == 0);
	}
	if (!lab_is_long())
		return;
	output = passes(STRINGS("TANDEM_MODE=count", "TANDEM_RAILS=rxe_%0,rxe_%1,%2"));
	CHECK_CONTAINS(output, "count/count");
	CHECK_CONTAINS(output, "count/TCP");
}

static const struct test_case cases[] = { TEST_CASE(rxe_passes) };

int main(int argc, char **argv)
{
	return lab_main(argc, argv, cases, ARRAY_SIZE(cases));
}
