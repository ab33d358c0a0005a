/* The route from a NIC straight to a GPU's memory, with stand-ins for both. */
#include "tests/lab/lab.h"

#define WITH_DMABUF(nics) "LD_PRELOAD=" NIC_WITH_DMABUF, "NICS_WITH_DMABUF=" nics, LAB_PATIENT

static void start(const char *const *load, const char *const *settings)
{
	lab_begin();
	lab_start(&(struct lab_side){ UNDER_RUN, load, settings });
	EXPECT(lab_runs_on(0));
}

/* The GPU fails every copy, so no byte can have been staged. Atomics would need one. */
static void the_nic_alone_moves_the_bytes_through_a_cut(void)
{
	start(LAB_LOAD("--memory=cuda", "--mix=send,send-immediate,write,write-immediate,read"),
	      STRINGS(WITH_DMABUF("rxe_*"), "STAND_INS_REFUSE=copy"));
	lab_cut(A0, LAB_UNPLUG);
	EXPECT(lab_runs_on(1));
	CHECK_LACKS(process_errors(scenario.job.client), "route refused");
	scenario_finish(ANY_BUT_FAILED);
}

static void a_backup_that_cannot_reach_the_gpu_stages(void)
{
	start(LAB_LOAD("--memory=cuda"), STRINGS(WITH_DMABUF("rxe_?0"), "TANDEM_HOLD_DOWN=0"));
	for (int round = 0; round < (lab_is_long() ? LAB_CUTS : 1); round++) {
		lab_cut(lab_cuts[round].end, lab_cuts[round].fault);
		EXPECT(lab_runs_on(1));
		lab_heal(lab_cuts[round].end);
		EXPECT(lab_runs_on(0));
	}
	lab_cut(B0, LAB_UNPLUG);
	EXPECT(lab_runs_on(1));
	CHECK_CONTAINS(process_errors(scenario.job.client), "rail rxe_a1 cannot reach cuda memory");
	CHECK_LACKS(process_errors(scenario.job.client), "rail rxe_a0 cannot reach");
	EXPECT(settles());
}

static const struct test_case cases[] = {
	TEST_CASE(the_nic_alone_moves_the_bytes_through_a_cut),
	TEST_CASE(a_backup_that_cannot_reach_the_gpu_stages),
};

int main(int argc, char **argv)
{
	return lab_main(argc, argv, cases, ARRAY_SIZE(cases));
}
