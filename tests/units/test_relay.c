/* Messages that wait for a shared receive, apart from any rail. */
#include <string.h>

#include "providers/queues/relay.h"
#include "providers/queues/responder.h"
#include "tests/support/runner.h"

static uint8_t memory[16];
static struct domain domain;
static struct regions regions;
static struct region region;
static struct shared_queue shared;
static struct completion_queue completions;
static struct endpoint endpoint;

static void notify(UNUSED struct endpoint *notified, enum endpoint_event event)
{
	CU_ASSERT(event != ENDPOINT_FAILED);
}

static void begin(void)
{
	region = (struct region){ .domain = &domain,
				  .memory = memory,
				  .length = sizeof(memory),
				  .access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ };
	shared = (struct shared_queue){ .domain = &domain };
	endpoint = (struct endpoint){
		.regions = &regions,
		.domain = &domain,
		.notify = notify,
		.attributes.qp_access_flags = IBV_ACCESS_REMOTE_READ,
		.shared = &shared,
		.receive_completions = &completions,
	};
	list_init(&shared.starved);
	REQUIRE(!regions_add(&regions, &region) && completion_queue_create(&completions, 4, NULL) &&
		receive_queue_create(&shared.receives, 4, 1) &&
		receive_queue_create(&endpoint.receives, 1, 1));
}

static void end(void)
{
	CU_ASSERT(!endpoint.relay.parked_count && !shared.has_starved);
	receive_queue_destroy(&endpoint.receives);
	receive_queue_destroy(&shared.receives);
	completion_queue_destroy(&completions);
	table_destroy(&regions.by_key);
}

static void arrive(const char *text, bool last)
{
	relay_take(&endpoint,
		   &(struct part){ text, strlen(text), last, { .opcode = IBV_WC_RECV } });
}

static void post(void)
{
	struct receive *receive = receive_queue_tail(&shared.receives);

	*receive = (struct receive){ .length = sizeof(memory), .segment_count = 1 };
	receive->segments[0] = (struct segment){ 0, sizeof(memory), region.key };
	receive_queue_post(&shared.receives);
}

static void expect(const char *text)
{
	struct ibv_wc wc[2];

	relay_unpark(&shared);
	REQUIRE(completion_queue_take(&completions, wc, 2) == 1);
	CHECK_NUMBER(wc->byte_len, strlen(text));
	CU_ASSERT(!memcmp(memory, text, strlen(text)));
}

static void a_fence_keeps_whole_messages_and_drops_the_rest(void)
{
	begin();
	arrive("fir", false);
	arrive("st", true);
	arrive("sec", false);
	relay_interrupt(&endpoint);
	post();
	expect("first");

	post();
	arrive("sec", false);
	relay_interrupt(&endpoint);
	arrive("second", false);
	arrive("", true);
	expect("second");
	end();
}

static void a_later_rail_waits_its_turn_and_keeps_its_answers(void)
{
	struct incoming read = { .operation = OPERATION_READ, .length = 8 };

	begin();
	arrive("parked", true);
	read.key = region.key;
	CHECK_NUMBER(responder_begin(&endpoint, &read, 0), RECEPTION_DONE);
	post();
	CHECK_NUMBER(responder_begin(&endpoint,
				     &(struct incoming){ .number = 1, .operation = OPERATION_SEND },
				     0),
		     RECEPTION_NOT_READY);
	expect("parked");
	CHECK_NUMBER(endpoint.answer_count, 1);
	end();
}

static const struct test_case cases[] = {
	TEST_CASE(a_fence_keeps_whole_messages_and_drops_the_rest),
	TEST_CASE(a_later_rail_waits_its_turn_and_keeps_its_answers),
};

int main(int argc, char **argv)
{
	return test_main(argc, argv, cases, ARRAY_SIZE(cases));
}
