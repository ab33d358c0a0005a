/* The emulator is fair: without Tandem it is right, and a cut ends the job as on a real NIC. */
#include <stdio.h>
#include <string.h>

#include "tests/connectx/nics.h"

/* libmlx5 would place a small SEND only when it is polled, which the checker takes for late. */
#define NO_SCATTER "MLX5_SCATTER_TO_CQE=0"

static void start(const char *const *arguments)
{
	nics_start(&(struct nic_side){ arguments, STRINGS(NO_SCATTER), .bare = true });
	EXPECT(makes_progress());
}

static void passes(const char *const *arguments)
{
	start(arguments);
	EXPECT(nics_carry(0, 16 * MIB));
	scenario_finish((struct lines){ 0 });
}

static void checker_passes_on_roce(void)
{
	nics_begin(TWO_RAILS, ROCE);
	passes(NIC_LOAD(formatted("--gid-index=%s", ROCE_GID)));
	passes(NIC_LOAD("--gid-index=1", "--shared"));
	passes(NIC_LOAD(formatted("--gid-index=%s", ROCE_GID), "--threads=2", "--receives=4"));
	passes(NIC_LOAD(formatted("--gid-index=%s", ROCE_GID), "--unreliable", "--starve=0",
			"--mix=send,send-immediate,write,write-immediate"));
}

static void checker_passes_on_infiniband(void)
{
	nics_begin(TWO_RAILS, STRINGS("--infiniband", "--ports=2", "--delay=50"));
	passes(NIC_LOAD("--max-size=2000000"));
}

static void checker_passes_on_a_link_that_loses_packets(void)
{
	nics_begin(TWO_RAILS, ROCE);
	cut(HOST_A, 0, FAULT_LOSS);
	passes(NIC_LOAD(formatted("--gid-index=%s", ROCE_GID), "--timeout=12"));
}

static void a_cut_fails_the_job(void)
{
	const char *error = "transport retry counter exceeded";

	for (const struct named_fault *each = nic_faults; each < nic_faults + NIC_FAULTS; each++) {
		printf("  %s\n", each->name);
		nics_begin(TWO_RAILS, (each - nic_faults) % 2 ? INFINIBAND : ROCE);
		nics_start(&(struct nic_side){
			STRINGS("ibv_rc_pingpong", "-d", "mlx5_0", "-g", "0", "-n", "100000000"),
			.bare = true });
		EXPECT(nics_carry(0, 64 * KIB));
		cut(each->host, 0, each->fault);
		EXPECT(job_wait(&scenario.job, LIMIT) > 0);
		EXPECT(strstr(process_errors(scenario.job.client), error) ||
		       strstr(process_errors(scenario.job.server), error));
	}
}

static void reordering_is_seen(void)
{
	nics_begin(TWO_RAILS, STRINGS("--quirk=reordering"));
	nics_start(&(struct nic_side){ NIC_LOAD("--mix=write"), .bare = true });
	EXPECT(job_wait(&scenario.job, LIMIT) > 0);
}

static const struct test_case cases[] = {
	TEST_CASE(checker_passes_on_roce),
	TEST_CASE(checker_passes_on_infiniband),
	TEST_CASE(checker_passes_on_a_link_that_loses_packets),
	TEST_CASE(a_cut_fails_the_job),
	TEST_CASE(reordering_is_seen),
};

int main(int argc, char **argv)
{
	return test_main(argc, argv, cases, ARRAY_SIZE(cases));
}
