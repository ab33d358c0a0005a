#include "providers/tandem/cm/command.h"

#include <errno.h>
#include <string.h>

#define NONE SIZE_MAX
#define AT(member) offsetof(struct command, member)
/* Fields were added over the years. A command has at least what comes up to this one. */
#define THROUGH(member) (AT(member) + sizeof(((struct command *)0)->member))

/* A command at work. */
struct order {
	const struct command *command;
	struct cm_channel *channel;
	struct cm_id *id;
	union {
		uint32_t number;
		struct rdma_ucm_query_route_resp route;
		struct ib_uverbs_qp_attr qp;
		struct rdma_ucm_event_resp event;
	} response;
};

static int qp_type_for(const struct rdma_ucm_create_id *create, enum ibv_qp_type *type)
{
	switch (create->ps) {
	case RDMA_PS_TCP:
		*type = IBV_QPT_RC;
		return 0;
	case RDMA_PS_UDP:
	case RDMA_PS_IPOIB:
		*type = IBV_QPT_UD;
		return 0;
	case RDMA_PS_IB:
		*type = create->qp_type;
		return *type == IBV_QPT_RC || *type == IBV_QPT_UC || *type == IBV_QPT_UD ?
			       0 :
			       EOPNOTSUPP;
	default:
		return EINVAL;
	}
}

static int run_create(struct order *order)
{
	const struct rdma_ucm_create_id *create = &order->command->create;
	enum ibv_qp_type type;
	int error = qp_type_for(create, &type);
	struct cm_id *id = error ? NULL : id_create(order->channel, create->ps & UINT8_MAX, type);

	if (!id)
		return error ?: ENOMEM;
	id->client_name = create->uid;
	order->response.number = id->handle;
	return 0;
}

static int run_destroy(struct order *order)
{
	order->response.number = order->id->events_reported;
	id_destroy(order->id);
	return 0;
}

static int run_bind(struct order *order)
{
	return id_bind(order->id, &order->command->bind.addr);
}

static int run_resolve_address(struct order *order)
{
	const struct rdma_ucm_resolve_ip *resolve = &order->command->resolve;

	return id_resolve_address(order->id, &resolve->src_addr, &resolve->dst_addr);
}

static int run_resolve_route(struct order *order)
{
	return id_resolve_route(order->id);
}

static int run_query_route(struct order *order)
{
	id_describe_route(order->id, &order->response.route);
	return 0;
}

static int run_connect(struct order *order)
{
	return id_connect(order->id, &order->command->connect.conn_param);
}

static int run_listen(struct order *order)
{
	return id_listen(order->id);
}

static int run_accept(struct order *order)
{
	return id_accept(order->id, order->command->accept.uid, &order->command->accept.conn_param);
}

static int run_reject(struct order *order)
{
	return id_reject(order->id, &order->command->reject);
}

static int run_disconnect(struct order *order)
{
	return id_disconnect(order->id);
}

static int run_describe_qp(struct order *order)
{
	return id_describe_qp(order->id, order->command->qp.qp_state, &order->response.qp);
}

static int run_get_event(struct order *order)
{
	return channel_take_event(order->channel, &order->response.event);
}

static int run_set_option(struct order *order)
{
	return id_set_option(order->id, &order->command->option);
}

static int run_notify(struct order *order)
{
	return id_notify(order->id, order->command->notify.event);
}

/* This one is written to the new channel. */
static int run_migrate(struct order *order)
{
	const struct rdma_ucm_migrate_id *migrate = &order->command->migrate;
	struct cm_id *id = table_find(&order->channel->cm->by_handle, migrate->id);

	if (!id || id->channel->client_fd != (int)migrate->fd)
		return id ? EINVAL : ENOENT;
	id_migrate(id, order->channel);
	order->response.number = id->events_reported;
	return 0;
}

static int run_write_event(struct order *order)
{
	const struct write_event *written = &order->command->write_event;
	struct rdma_ucm_event_resp event = { .event = written->event, .status = written->status };

	if ((event.event != CM_EVENT_USER && event.event != CM_EVENT_INTERNAL) ||
	    !order->id->client_name)
		return EINVAL;
	memcpy(&event.param, &written->argument, sizeof(written->argument));
	return id_raise_event(order->id, &event, NULL) ? 0 : ENOMEM;
}

/*
 * The others are for multicast, or for AF_IB. librdmacm tries a BIND when it starts, and if that
 * fails it keeps to the commands for IP addresses.
 */
static const struct form {
	int (*run)(struct order *order);
	size_t least_size;
	size_t id_at, response_at;
	size_t least_response;
} forms[] = {
	[RDMA_USER_CM_CMD_CREATE_ID] = { run_create, THROUGH(create), NONE, AT(create.response),
					 sizeof(uint32_t) },
	[RDMA_USER_CM_CMD_DESTROY_ID] = { run_destroy, THROUGH(destroy), AT(destroy.id),
					  AT(destroy.response), sizeof(uint32_t) },
	[RDMA_USER_CM_CMD_BIND_IP] = { run_bind, THROUGH(bind), AT(bind.id), NONE, 0 },
	[RDMA_USER_CM_CMD_RESOLVE_IP] = { run_resolve_address, THROUGH(resolve), AT(resolve.id),
					  NONE, 0 },
	[RDMA_USER_CM_CMD_RESOLVE_ROUTE] = { run_resolve_route, THROUGH(route), AT(route.id), NONE,
					     0 },
	[RDMA_USER_CM_CMD_QUERY_ROUTE] = { run_query_route, THROUGH(query), AT(query.id),
					   AT(query.response),
					   offsetof(struct rdma_ucm_query_route_resp,
						    ibdev_index) },
	[RDMA_USER_CM_CMD_CONNECT] = { run_connect, THROUGH(connect.reserved), AT(connect.id), NONE,
				       0 },
	[RDMA_USER_CM_CMD_LISTEN] = { run_listen, THROUGH(listen), AT(listen.id), NONE, 0 },
	[RDMA_USER_CM_CMD_ACCEPT] = { run_accept, THROUGH(accept.reserved), AT(accept.id), NONE,
				      0 },
	[RDMA_USER_CM_CMD_REJECT] = { run_reject, THROUGH(reject), AT(reject.id), NONE, 0 },
	[RDMA_USER_CM_CMD_DISCONNECT] = { run_disconnect, THROUGH(disconnect), AT(disconnect.id),
					  NONE, 0 },
	[RDMA_USER_CM_CMD_INIT_QP_ATTR] = { run_describe_qp, THROUGH(qp), AT(qp.id),
					    AT(qp.response), sizeof(struct ib_uverbs_qp_attr) },
	[RDMA_USER_CM_CMD_GET_EVENT] = { run_get_event, THROUGH(event), NONE, AT(event.response),
					 offsetof(struct rdma_ucm_event_resp, reserved) },
	[RDMA_USER_CM_CMD_SET_OPTION] = { run_set_option, THROUGH(option), AT(option.id), NONE, 0 },
	[RDMA_USER_CM_CMD_NOTIFY] = { run_notify, THROUGH(notify), AT(notify.id), NONE, 0 },
	[RDMA_USER_CM_CMD_MIGRATE_ID] = { run_migrate, THROUGH(migrate), NONE, AT(migrate.response),
					  sizeof(uint32_t) },
	[COMMAND_WRITE_EVENT] = { run_write_event, THROUGH(write_event), AT(write_event.id), NONE,
				  0 },
};

static void *response_of(const struct command *command)
{
	size_t at = forms[command->header.cmd].response_at;

	return at == NONE ? NULL :
			    (void *)(uintptr_t) * (const __u64 *)((const char *)command + at);
}

int command_parse(struct command *command, const void *bytes, size_t size)
{
	const struct rdma_ucm_cmd_hdr *header = &command->header;
	const struct form *form;

	memset(command, 0, sizeof(*command));
	if (size < sizeof(*header))
		return EINVAL;
	memcpy(command, bytes, MIN(size, sizeof(*command)));
	if (sizeof(*header) + header->in != size)
		return EINVAL;
	if (header->cmd >= ARRAY_SIZE(forms) || !forms[header->cmd].run)
		return EOPNOTSUPP;
	form = &forms[header->cmd];
	if (size < form->least_size)
		return EINVAL;
	if (header->out < form->least_response)
		return ENOSPC;
	return form->least_response && !response_of(command) ? EFAULT : 0;
}

int command_execute(struct cm_channel *channel, const struct command *command)
{
	const struct form *form = &forms[command->header.cmd];
	struct order order = { .command = command, .channel = channel };
	void *response = response_of(command);
	int error;

	/* The child of a fork may only destroy what it inherited. */
	if (!source_is_open(&channel->source) && form->run != run_destroy)
		return EIO;
	if (form->id_at != NONE) {
		order.id = table_find(&channel->cm->by_handle,
				      *(const __u32 *)((const char *)command + form->id_at));
		if (!order.id || order.id->channel != channel)
			return order.id ? EINVAL : ENOENT;
	}
	memset(&order.response, 0, sizeof(order.response));
	error = form->run(&order);
	if (!error && response)
		memcpy(response, &order.response, MIN(command->header.out, sizeof(order.response)));
	return error;
}
