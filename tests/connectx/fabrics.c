#include "tests/connectx/fabrics.h"

#include <stdio.h>

#include "tests/support/conda.h"

const struct fabric fabrics[FABRICS] = {
	{ false, false },
	{ true, false },
	{ false, true },
	{ true, true },
};

void fabric_begin(const struct fabric *fabric, const char *option)
{
	printf("  %s, %s rdma-core: ", fabric->infiniband ? "InfiniBand" : "RoCE",
	       fabric->newest ? "the newest" : "the system's");
	nics_begin(ONE_FABRIC, STRINGS(fabric->infiniband ? "--infiniband" : "--ports=1", option));
}

const char *fabric_libraries(const struct fabric *fabric)
{
	return fabric->newest ?
		       formatted("LD_LIBRARY_PATH=%s", conda_path(NEWEST_RDMA_CORE, "lib")) :
		       "LD_LIBRARY_PATH";
}
