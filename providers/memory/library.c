#include "providers/memory/library.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include "common/say.h"

/* It may have been opened under a name with more or less of its version. */
static int has_name(struct dl_phdr_info *object, UNUSED size_t size, void *file)
{
	return !strncmp(basename(object->dlpi_name), file, strcspn(file, ".") + strlen(".so"));
}

static bool find_symbols(const struct library *library, void *handle)
{
	for (size_t i = 0; i < library->count; i++) {
		const struct symbol *symbol = &library->symbols[i];
		void *address = dlsym(handle, symbol->name);

		if (!address && !symbol->optional) {
			say("%s is too old to use: it has no %s", library->file, symbol->name);
			return false;
		}
		memcpy(symbol->pointer, &address, sizeof(address));
	}
	return true;
}

bool library_bind(struct library *library, bool load)
{
	void *handle;

	if (library->ready || library->unfit)
		return library->ready;
	/* Every registration asks, and even RTLD_NOLOAD would search the disk. */
	if (!load && !dl_iterate_phdr(has_name, (void *)library->file))
		return false;
	handle = dlopen(library->file, RTLD_LAZY | RTLD_NODELETE | (load ? 0 : RTLD_NOLOAD));
	if (!handle)
		return false;
	pthread_mutex_lock(&library->lock);
	if (!library->ready && !library->unfit) {
		if (find_symbols(library, handle))
			library->ready = true;
		else
			library->unfit = true;
	}
	pthread_mutex_unlock(&library->lock);
	return library->ready;
}
