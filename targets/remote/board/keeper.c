// Keeps numbered files on a board, and runs those that are programs. keeper.py is the other side.
// Its arguments are a command to put before each program, such as a sandbox. All that it made ends with it.
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "support.h"

enum { BEAT, STOP, LOCK, UNLOCK, CREATE, REMOVE, WRITE, XOR, COPY, FILL, READ, DIGEST, RUN };
enum { SILENCE_MS = 30000, MOST_CHILDREN = 8, HARNESS_REPLY = 32, BALLAST = 8 << 20 };

// `start` and `size` are a span of the file. A payload of `length` bytes follows.
struct request { int64_t op, file, start, size, length; };
struct reply { int64_t error, length; };
struct child { int64_t file; pid_t pid; int to, from; };
struct mapping { uchar *all; size_t length; };

static struct child children[MOST_CHILDREN];
static char folder[4096], **launcher;
static int launcher_words, lock = -1;

// Its status, as `wait` gives it.
static int end_child(struct child *child) {
    int status = 0;
    if (child->pid) {
        kill(-child->pid, SIGKILL), kill(child->pid, SIGKILL);
        waitpid(child->pid, &status, 0);
        close(child->to), close(child->from);
    }
    *child = (struct child){0};
    return status;
}

static void leave(int signal) {
    for (int i = 0; i < MOST_CHILDREN; i++) end_child(&children[i]);
    DIR *entries = opendir(".");
    for (struct dirent *each; entries && (each = readdir(entries));) unlink(each->d_name);
    rmdir(folder);
    _exit(0);
}

static void receive(void *into, size_t size) {
    for (ssize_t got; size; size -= got, into = (char *)into + got)
        if (poll(&(struct pollfd){0, POLLIN}, 1, SILENCE_MS) <= 0 || (got = read(0, into, size)) <= 0) leave(0);
}

static void send_all(const void *from, size_t size) {
    for (ssize_t put; size; size -= put, from = (const char *)from + put)
        if ((put = write(1, from, size)) <= 0) leave(0);
}

static void answer(int error, const void *data, size_t length) {
    send_all(&(struct reply){error, length}, sizeof(struct reply));
    send_all(data, length);
}

static char *name_of(int64_t file) {
    static char name[32];
    snprintf(name, sizeof name, "./%ld", file);
    return name;
}

// The span's first byte, or null with errno set. A program may have left a link in the file's place.
static uchar *map(struct mapping *mapping, int64_t file, int64_t start, int64_t size) {
    struct stat status;
    int stream = open(name_of(file), O_RDWR | O_NOFOLLOW);
    if (stream < 0) return 0;
    int fits = !fstat(stream, &status) && start >= 0 && size >= 0 && start + size <= status.st_size;
    errno = ERANGE;
    void *all = fits ? mmap(0, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, stream, 0) : MAP_FAILED;
    close(stream);
    if (all == MAP_FAILED) return 0;
    *mapping = (struct mapping){all, status.st_size};
    return mapping->all + start;
}

static int create(int64_t file, int64_t size) {
    unlink(name_of(file));
    int stream = open(name_of(file), O_RDWR | O_CREAT | O_EXCL, 0700);
    if (stream < 0) return errno;
    int error = posix_fallocate(stream, 0, size);  // so that a full disk shows now, and not as a fault later
    close(stream);
    return error;
}

static void send_digests(const uchar *data, int64_t size, int64_t block) {
    int64_t count = (size + block - 1) / block;
    send_all(&(struct reply){0, 8 * count}, sizeof(struct reply));
    ulong *sums = calloc(count + 1, 8);
    if (!sums) leave(0);
    for (int64_t i = 0; i < count; i++) digest(data + i * block, i + 1 < count ? block : size - i * block, sums + i);
    send_all(sums, 8 * count);
    free(sums);
}

static void on_span(const struct request *request, const uchar *payload) {
    const ulong *w = (const ulong *)payload;
    struct mapping target = {0}, source = {0};
    uchar *data = map(&target, request->file, request->start, request->size), *from = 0;
    if (!data || (request->op == COPY && !(from = map(&source, w[0], w[1], request->size)))) answer(errno, 0, 0);
    else if (request->op == READ) answer(0, data, request->size);
    else if (request->op == DIGEST) send_digests(data, request->size, w[0]);
    else {
        if (request->op == WRITE) memcpy(data, payload, request->size);
        if (request->op == COPY) memmove(data, from, request->size);
        for (int64_t i = 0; request->op == XOR && i < request->size; i++) data[i] ^= payload[i];
        for (thread = 0; request->op == FILL && thread < w[0]; thread++)
            fill(data, w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11], w[12], w[13], w[14],
                 w[15], w[16], w[17], w[18]);
        thread = 0;
        answer(0, 0, 0);
    }
    if (target.all) munmap(target.all, target.length);
    if (source.all) munmap(source.all, source.length);
}

static int start_child(struct child *child, int64_t file) {
    int to[2], from[2];
    end_child(child);
    if (pipe2(to, O_CLOEXEC) || pipe2(from, O_CLOEXEC)) return errno;
    pid_t pid = fork();
    if (pid < 0) return errno;
    if (!pid) {
        setsid();
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        signal(SIGPIPE, SIG_DFL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        dup2(to[0], 0), dup2(from[1], 1), dup2(open("/dev/null", O_WRONLY), 2);
        launcher[launcher_words] = name_of(file);
        execve(launcher[0], launcher, (char *[]){0});
        _exit(127);
    }
    close(to[0]), close(from[1]);
    *child = (struct child){file, pid, to[1], from[0]};
    return 0;
}

static int64_t milliseconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

// The bytes of the child's reply, or -1 if time ran out or we were told to stop. Only BEAT and STOP come meanwhile.
static ssize_t await_child(struct child *child, void *reply, int64_t deadline) {
    for (int64_t left; (left = deadline - milliseconds()) > 0;) {
        struct pollfd streams[] = {{child->from, POLLIN}, {0, POLLIN}};
        struct request request;
        if (!poll(streams, 2, left < SILENCE_MS ? left : SILENCE_MS) && left >= SILENCE_MS) leave(0);
        if (streams[0].revents) return read(child->from, reply, HARNESS_REPLY);
        if (streams[1].revents && (receive(&request, sizeof request), request.op == STOP)) break;
    }
    return -1;
}

// By reading, as lines left dirty would be written back on the function's time.
static void flush_caches(void) {
    static volatile char *ballast;
    if (!ballast && (ballast = malloc(BALLAST))) memset((void *)ballast, 1, BALLAST);
    for (int i = 0; ballast && i < BALLAST; i += 64) (void)ballast[i];
}

// `start` says whether to flush the caches, and `size` is the time allowed in milliseconds. The payload is a request
// for the harness, whose reply is passed on. If the program ends instead, the reply is its status.
static void run(const struct request *request, const uchar *payload) {
    static int turn;
    int64_t deadline = milliseconds() + request->size, reply[HARNESS_REPLY / 8] = {0};
    struct child *child = children;
    ssize_t got = HARNESS_REPLY;
    while (child < children + MOST_CHILDREN && child->file != request->file) child++;
    if (child == children + MOST_CHILDREN) {
        int error = start_child(child = &children[turn++ % MOST_CHILDREN], request->file);
        if (error) return answer(error, 0, 0);
        got = await_child(child, reply, deadline);
    }
    if (got == HARNESS_REPLY && !reply[0] && request->length) {
        if (request->start) flush_caches();
        got = write(child->to, payload, request->length) == request->length ? await_child(child, reply, deadline) : 0;
    }
    int status = got == HARNESS_REPLY && reply[0] <= 1 ? 0 : end_child(child);  // past 1, the harness tells of a fault
    if (got == HARNESS_REPLY) answer(0, reply, HARNESS_REPLY);
    else answer(got < 0 ? ETIMEDOUT : 0, &status, sizeof status);
}

// The file that a ModelBlaster on the board itself would lock. Where there can be no lock, timing goes on without.
static int try_lock(void) {
    const char *path = "/tmp/modelblaster-cpu.lock";
    int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    if (lock < 0 && (lock = open(path, flags | O_CREAT | O_EXCL, 0)) >= 0) fchmod(lock, 0666);
    if (lock < 0) lock = open(path, flags);
    return flock(lock, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK ? EWOULDBLOCK : 0;
}

// In memory if programs may run from there: a board's disk is a slow card.
static void enter_folder(void) {
    const char *places[] = {getenv("TMPDIR"), "/dev/shm", "/tmp", getenv("HOME")};
    for (int i = 0; i < 4; i++) {
        struct statvfs system;
        if (!places[i] || statvfs(places[i], &system) || system.f_flag & ST_NOEXEC) continue;
        snprintf(folder, sizeof folder, "%s/modelblaster-board-XXXXXX", places[i]);
        if (mkdtemp(folder) && !chdir(folder)) return;
    }
    fputs("there is no temporary folder from which programs may run: set TMPDIR there\n", stderr);
    exit(1);
}

int main(int count, char **words) {
    launcher = calloc(count + 1, sizeof *launcher);
    memcpy(launcher, words + 1, (launcher_words = count - 1) * sizeof *launcher);
    enter_folder();
    signal(SIGPIPE, SIG_IGN), signal(SIGHUP, leave), signal(SIGTERM, leave), signal(SIGINT, leave);
    cpu_set_t core;  // programs inherit it, so the caches that we flush are theirs
    CPU_ZERO(&core);
    CPU_SET(sched_getcpu(), &core);
    sched_setaffinity(0, sizeof core, &core);
    for (;;) {
        struct request request;
        receive(&request, sizeof request);
        uchar *payload = malloc(request.length + 1);
        if (!payload) leave(0);
        receive(payload, request.length);
        switch (request.op) {
        case BEAT: case STOP: break;
        case LOCK: answer(try_lock(), 0, 0); break;
        case UNLOCK: flock(lock, LOCK_UN), answer(0, 0, 0); break;
        case CREATE: answer(create(request.file, request.size), 0, 0); break;
        case REMOVE:
            for (int i = 0; i < MOST_CHILDREN; i++)
                if (children[i].file == request.file) end_child(&children[i]);
            unlink(name_of(request.file)), answer(0, 0, 0);
            break;
        case RUN: run(&request, payload); break;
        default: on_span(&request, payload);
        }
        free(payload);
    }
}
