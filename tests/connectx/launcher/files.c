#include <dirent.h>
#include <err.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/connectx/launcher/launcher.h"

const char *text(const char *format, ...)
{
	va_list arguments;
	char *result;

	va_start(arguments, format);
	if (vasprintf(&result, format, arguments) < 0)
		err(1, "cannot format a text");
	va_end(arguments);
	return result;
}

static void make_parents(const char *path)
{
	for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
		mkdir(text("%.*s", (int)(slash - path), path), 0755);
}

void put_file(const char *path, const char *contents)
{
	FILE *file = fopen(path, "we");

	if (!file) {
		make_parents(path);
		file = fopen(path, "we");
	}
	if (!file || fputs(contents, file) < 0 || fclose(file))
		err(1, "cannot write %s", path);
}

void put_link(const char *path, const char *target)
{
	make_parents(path);
	if (symlink(target, path))
		err(1, "cannot make %s", path);
}

void put_view(const char *path, const char *source)
{
	struct stat status;

	if (!stat(source, &status) && S_ISDIR(status.st_mode))
		make_parents(text("%s/", path));
	else
		put_file(path, "");
	if (mount(source, path, NULL, MS_BIND | MS_REC, NULL))
		err(1, "cannot mount %s", path);
}

static void carry_over(const char *path, const char *source)
{
	char target[PATH_MAX] = "";

	if (readlink(source, target, sizeof(target) - 1) > 0)
		put_link(path, target);
	else if (!strcmp(path, "/dev/ptmx"))
		put_link(path, "pts/ptmx"); /* it works only beside its directory */
	else
		put_view(path, source);
}

void make_writable(const char *directory, const char *hidden)
{
	DIR *old = opendir(directory);
	const struct dirent *entry;

	if (!old)
		return; /* it is made on need */
	if (mount("none", directory, "tmpfs", 0, "mode=755"))
		err(1, "cannot mount over %s", directory);
	while ((entry = readdir(old)))
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
		    (!hidden || strncmp(entry->d_name, hidden, strlen(hidden)) != 0))
			carry_over(text("%s/%s", directory, entry->d_name),
				   text("/proc/self/fd/%d/%s", dirfd(old), entry->d_name));
	closedir(old);
}
