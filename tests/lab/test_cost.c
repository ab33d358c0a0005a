/*
 * What Tandem adds to the post and the poll of one request, counted by callgrind against
 * the same program on the bare device.
 */
#include <stdio.h>

#include "tests/lab/lab.h"
#include "tests/support/callgrind.h"
#include "tests/support/program.h"
#include "tests/support/scratch.h"

/* Each limit is some 15% above what was measured. */
#define MOST_INSTRUCTIONS 350
#define LEAST_SAMPLES 16

/*
 * Under valgrind in an emulator, the home path may miss its first attempt to open. The queue pair
 * then starts on the backup, where keys are translated.
 */
#define AT_HOME "'" TANDEM_COMMAND "' status | grep -Eq ' rxe_a0->rxe_a0 +rxe_a1->rxe_a1 '"

/* All zeros if this kind has no such step. */
static struct cost median(const char *dumps, const char *kind, const char *step)
{
	struct cost cost = callgrind_median(dumps, formatted("%s %s", kind, step));

	REQUIRE(!cost.samples || cost.samples >= LEAST_SAMPLES);
	return cost;
}

/* Returns the dumps. */
static const char *measure(const char *setting, const char *ready, const char *kinds)
{
	const char *file = scratch_path("dumps");
	struct program program = {
		.arguments = STRINGS("sh", "-c", formatted("exec \"$@\" %s", kinds), "sh",
				     TANDEM_COMMAND, "run", CALLGRIND_WORDS(file), ONE_REQUEST,
				     "rxe_a0", ready),
		.environment =
			STRINGS("TANDEM_CONFIG=/dev/null", "TANDEM_RAILS=rxe_a0,rxe_a1",
				"TANDEM_CONTACT=a2", "TANDEM_HOLD_DOWN=0", LAB_PATIENT, setting),
		.time_limit = 300 * SECOND,
	};

	remove(file);
	if (!CHECK_NUMBER(program_run(&program), 0))
		fputs(program.errors, stdout);
	program_free(&program);
	return read_text(file);
}

static void expect_added(const char *bare, const char *tandem, const char *kind, long most)
{
	static const char *const steps[] = { "post", "poll", "receive", "arrival" };
	long instructions = 0, system_calls = 0;

	printf("  %-10s", kind);
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		struct cost before = median(bare, kind, steps[i]),
			    after = median(tandem, kind, steps[i]);

		REQUIRE(!before.instructions == !after.instructions);
		if (before.instructions)
			printf(" %s %ld%+ld,", steps[i], before.instructions,
			       after.instructions - before.instructions);
		instructions += after.instructions - before.instructions;
		system_calls += after.system_calls - before.system_calls;
		CU_ASSERT_FALSE(after.allocates);
	}
	printf(" in all %+ld instructions, %+ld system calls\n", instructions, system_calls);
	CU_ASSERT(instructions > 0 && instructions <= most);
	CU_ASSERT(system_calls <= 0);
}

static void begin(void)
{
	callgrind_require();
	lab_begin();
	scratch_run_directory();
}

static void a_write_costs_little_more_than_on_the_bare_device(void)
{
	const char *bare;

	begin();
	bare = measure("TANDEM_DISABLE=1", "true", "write");
	expect_added(bare, measure(lab_modes[LAB_PSN].setting, AT_HOME, "write"), "write",
		     MOST_INSTRUCTIONS);
}

static void other_requests_cost_no_more_than_they_did(void)
{
	const char *all = "write unsignaled inline list extended send shared", *bare, *tandem;

	begin();
	bare = measure("TANDEM_DISABLE=1", "true", all);
	tandem = measure(lab_modes[LAB_PSN].setting, AT_HOME, all);
	puts("  PSN mode");
	expect_added(bare, tandem, "write", MOST_INSTRUCTIONS);
	expect_added(bare, tandem, "unsignaled", 220);
	expect_added(bare, tandem, "inline", 400);
	expect_added(bare, tandem, "list", 1200);
	expect_added(bare, tandem, "extended", 480);
	expect_added(bare, tandem, "send", 640);
	expect_added(bare, tandem, "shared", 750);
	tandem = measure(lab_modes[LAB_COUNT].setting, AT_HOME, "write send");
	puts("  count mode");
	expect_added(bare, tandem, "write", 480);
	expect_added(bare, tandem, "send", 740);
}

/* The short set has the first alone. */
static const struct test_case cases[] = {
	TEST_CASE(a_write_costs_little_more_than_on_the_bare_device),
	TEST_CASE(other_requests_cost_no_more_than_they_did),
};

int main(int argc, char **argv)
{
	return lab_main(argc, argv, cases, ARRAY_SIZE(cases) - !lab_is_long());
}
