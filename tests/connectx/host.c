#include "tests/connectx/host.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

struct nic_host *nic_host_map(const char *path)
{
	int file = open(path, O_RDWR | O_CLOEXEC);
	void *host = MAP_FAILED;

	if (file < 0)
		return NULL;
	if (!ftruncate(file, sizeof(struct nic_host)))
		host = mmap(NULL, sizeof(struct nic_host), PROT_READ | PROT_WRITE, MAP_SHARED, file,
			    0);
	close(file);
	return host == MAP_FAILED ? NULL : host;
}
