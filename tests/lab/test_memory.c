/* Real dma-bufs and real BARs, which rxe cannot reach, so that they are staged. */
#include <stdio.h>
#include <sys/mount.h>

#include "tests/lab/lab.h"
#include "tests/support/isolate.h"
#include "tests/support/scratch.h"

#define BAR "bar:/sys/bus/pci/devices/0000:00:10.0/resource2"
#define OTHER_BAR "bar:/sys/bus/pci/devices/0000:00:12.0/resource2"
#define REAL_SORTS "udmabuf udmabuf-pointer heap heap-pointer " BAR

static void survive(const char *client, const char *server, const struct lab_mode *mode)
{
	printf("  %s and %s, %s\n", client, server, mode->name);
	lab_begin();
	lab_start(&(struct lab_side){
		UNDER_RUN,
		LAB_LOAD(formatted("--memory=%s", client), formatted("--server-memory=%s", server)),
		STRINGS(mode->setting, LAB_PATIENT) });
	EXPECT(lab_runs_on(0));
	lab_cut(lab_cuts[0].end, lab_cuts[0].fault);
	EXPECT(lab_runs_on(1));
	EXPECT(both_say("failover", 1));
	EXPECT(lab_both_mention("route refused: rail rxe_"));
	EXPECT(settles());
}

static void the_checker_survives_a_cut(void)
{
	static const char *const pairs[][2] = {
		{ "udmabuf", BAR },
		{ "cuda", "memfd" },
		{ OTHER_BAR, "heap" },
		{ "heap-pointer", "rocm" },
		{ "cuda-dmabuf", "udmabuf-pointer" },
	};

	for (size_t i = 0; i < (lab_is_long() ? ARRAY_SIZE(pairs) : 2); i++)
		for (size_t mode = 0; mode < LAB_MODES; mode++)
			if (lab_is_long() || mode == i)
				survive(pairs[i][0], pairs[i][1], &lab_modes[mode]);
}

static void pass(const char *const *arguments, const char *sorts, const char *setting)
{
	struct program test = {
		.arguments = arguments,
		.environment = STRINGS("TANDEM_CONFIG=/dev/null", "TANDEM_RAILS=lo",
				       formatted("TEST_SORTS=%s", sorts), setting),
		.time_limit = 300 * SECOND,
	};

	if (!CHECK_NUMBER(program_run(&test), 0))
		fprintf(stderr, "%s%s", test.output, test.errors);
	program_free(&test);
}

static void real_memory_serves_verbs(void)
{
	lab_begin();
	/* Without the nodes of rxe, the device is tandem0. */
	isolate_mounts();
	REQUIRE(!mount("none", "/dev/infiniband", "tmpfs", 0, NULL));
	pass(STRINGS(MEMORY_KINDS, "another_process_opens_a_share"), REAL_SORTS, NULL);
	if (!lab_is_long())
		return;
	/* Here a memfd is exported as a real udmabuf. */
	pass(STRINGS(MEMORY_KINDS, "an_export_holds_the_buffers_bytes"), "", NULL);
	pass(STRINGS(MEMORY_VERBS), REAL_SORTS " coyote", NULL);
	pass(STRINGS(MEMORY_VERBS, "every_operation_works_both_ways"), REAL_SORTS,
	     "TANDEM_LOCAL=off");
}

static const struct test_case cases[] = {
	TEST_CASE(the_checker_survives_a_cut),
	TEST_CASE(real_memory_serves_verbs),
};

int main(int argc, char **argv)
{
	return lab_main(argc, argv, cases, ARRAY_SIZE(cases));
}
