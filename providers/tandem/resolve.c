#include "providers/tandem/resolve.h"

#include "providers/tandem/address.h"
#include "providers/tandem/qp.h"

bool resolve_step(struct remote *sender, const struct message *step)
{
	const struct qp *qp = table_find(&sender->station->engine->qps, step->to.number);

	return sender->believed || !qp || !qp->connection ||
	       qp->connection->connection.state != CONNECTION_ACTIVE ||
	       qp->connection->connection.peer == &sender->peer ||
	       qp->connection->connection.established ||
	       !address_matches(&qp->connection->address, &sender->card.address);
}
