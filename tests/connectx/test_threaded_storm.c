/* Storms in which several threads post and poll, short enough for ThreadSanitizer. */
#include "tests/connectx/storm.h"

#define THREADED_LOAD(...) NIC_LOAD("--threads=3", "--max-size=32768", ##__VA_ARGS__)

static void in_each_mode(const char *const *load)
{
	nics_begin(FOUR_RAILS, ROCE);
	storm(load, NULL, "PSN", NIC_FAULTS);
	nics_begin(FOUR_RAILS, INFINIBAND);
	storm(load, NULL, "count", NIC_FAULTS / 2);
	nics_begin(FOUR_RAILS, STRINGS("--quirk=reordering"));
	storm(load, "TANDEM_MODE=staged", "staged", NIC_FAULTS / 2);
}

static void each_thread_has_its_own_queues(void)
{
	in_each_mode(THREADED_LOAD());
}

static void the_threads_share_a_receive_queue(void)
{
	in_each_mode(THREADED_LOAD("--receives=32"));
}

/* Atomics would keep the queues in Tandem's hands for most of the time. */
#define WITHOUT_ATOMICS "--mix=send,send-immediate,write,write-immediate,read"

static void the_threads_keep_their_queues_until_a_fault(void)
{
	nics_begin(FOUR_RAILS, ROCE);
	storm(THREADED_LOAD(WITHOUT_ATOMICS, "--depth=2"), NULL, "PSN", NIC_FAULTS);
	nics_begin(FOUR_RAILS, ROCE);
	storm(THREADED_LOAD(WITHOUT_ATOMICS, "--receives=32"), NULL, "PSN", NIC_FAULTS);
}

static void each_thread_has_a_thread_domain(void)
{
	in_each_mode(THREADED_LOAD(WITHOUT_ATOMICS, "--thread-domains"));
}

static const struct test_case cases[] = {
	TEST_CASE(each_thread_has_its_own_queues),
	TEST_CASE(the_threads_share_a_receive_queue),
	TEST_CASE(the_threads_keep_their_queues_until_a_fault),
	TEST_CASE(each_thread_has_a_thread_domain),
};

int main(int argc, char **argv)
{
	return test_main(argc, argv, cases, ARRAY_SIZE(cases));
}
