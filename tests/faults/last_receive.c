/*
 * A job whose server leaves the moment it has its last receive, by "exit" with no clean-up or
 * after it has had everything "destroy"ed. The client succeeds if all its SENDs do.
 */
#include <err.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include "tests/checker/meet.h"
#include "tools/checker/endpoint.h"

#define MESSAGES 16
#define MESSAGE_SIZE (16 * KIB)

static void post(const struct endpoint *endpoint, bool sender)
{
	struct ibv_sge buffer = { (uintptr_t)endpoint->memory, MESSAGE_SIZE, endpoint->mr->lkey };
	struct ibv_recv_wr *bad_receive, receive = { .sg_list = &buffer, .num_sge = 1 };
	struct ibv_send_wr *bad_send, send = { .sg_list = &buffer,
					       .num_sge = 1,
					       .opcode = IBV_WR_SEND,
					       .send_flags = IBV_SEND_SIGNALED };

	if (sender ? ibv_post_send(endpoint->qps[0], &send, &bad_send) :
		     ibv_post_recv(endpoint->qps[0], &receive, &bad_receive))
		errx(EXIT_FAILURE, "cannot post");
}

static void complete(struct ibv_cq *cq)
{
	struct ibv_wc completion;
	int count;

	do
		count = ibv_poll_cq(cq, 1, &completion);
	while (!count);
	if (count < 0)
		errx(EXIT_FAILURE, "cannot poll");
	if (completion.status != IBV_WC_SUCCESS)
		errx(EXIT_FAILURE, "%s", ibv_wc_status_str(completion.status));
}

int main(int argc, char **argv)
{
	const struct endpoint_options options = {
		.queue_pairs = 1,
		.capacity = { .max_send_wr = MESSAGES,
			      .max_recv_wr = MESSAGES,
			      .max_send_sge = 1,
			      .max_recv_sge = 1 },
		.memory_size = MESSAGE_SIZE,
	};
	static struct endpoint endpoint;
	struct failure failure = { "" };
	bool sender = argc > 2;

	if (argc < 2 || (strcmp(argv[1], "exit") != 0 && strcmp(argv[1], "destroy") != 0))
		errx(EXIT_FAILURE, "usage: last_receive exit|destroy [SERVER]");
	if (!endpoint_open(&endpoint, &options, meet(argv[2], IPPROTO_TCP), &failure))
		errx(EXIT_FAILURE, "%s", failure.text);
	for (int i = 0; i < MESSAGES; i++)
		post(&endpoint, sender);
	for (int i = 0; i < MESSAGES; i++)
		complete(sender ? endpoint.send_cq : endpoint.receive_cq);
	if (sender || strcmp(argv[1], "destroy") == 0)
		endpoint_close(&endpoint);
	return EXIT_SUCCESS;
}
