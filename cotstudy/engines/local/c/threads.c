// Runs the items of a loop on several threads. Every kernel is one or two such loops.
//
// With GCC, the threads are OpenMP's. They are then the very threads that torch uses, so that two
// pools do not compete for the cores. Apple's clang has no OpenMP, so clang gets a pool of our own.

// A task does one item of a loop. `arguments` are the kernel's, and `thread` counts from 0.
typedef void (*Task)(const void *arguments, int64_t item, int64_t thread);

#ifdef _OPENMP
#include <omp.h>

// Calls `task` for each item from 0 to count - 1, and returns when all are done.
static void parallel_for(int64_t threads, int64_t count, Task task, const void *arguments) {
#pragma omp parallel for num_threads(threads) schedule(guided)
    EACH(item, count) task(arguments, item, omp_get_thread_num());
}

#else
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { MOST_WORKERS = 255 };
// Waking a thread takes longer than a small kernel does, so a worker polls before it sleeps.
enum { POLLS_BEFORE_SLEEP = 2000 };

// One call of `parallel_for`, which its threads share.
typedef struct {
    Task task;
    const void *arguments;
    int64_t count;
    int64_t threads;
    _Atomic int64_t next_item; // the first that no thread has taken
} Loop;

// A thread of the pool. The caller gives it a loop, and it clears that when no item is left.
typedef struct {
    _Alignas(128) Loop *_Atomic loop; // aligned, so that workers poll separate cache lines
    pthread_mutex_t mutex;
    pthread_cond_t has_loop;
} Worker;

static Worker workers[MOST_WORKERS];
static int64_t worker_count;
static pthread_mutex_t pool_mutex = PTHREAD_MUTEX_INITIALIZER; // the pool runs one loop at a time

// Does a loop's items until none is left. It takes them in long runs at first, since a task
// prefetches the next item's data, and in short ones at the end, so that threads finish together.
static void run_items(Loop *loop, int64_t thread) {
    for (;;) {
        int64_t remaining = loop->count - loop->next_item;
        int64_t run_length = MAX(1, remaining / (2 * loop->threads));
        int64_t first = atomic_fetch_add(&loop->next_item, run_length);
        if (first >= loop->count) return;
        int64_t end = MIN(first + run_length, loop->count);
        for (int64_t item = first; item < end; item++) loop->task(loop->arguments, item, thread);
    }
}

// Runs a worker's thread for ever: it waits for a loop, helps with it, and waits again.
static void *run_worker(void *argument) {
    Worker *worker = argument;
    int64_t thread = worker - workers + 1; // the caller is thread 0
    for (;;) {
        for (int poll = 0; poll < POLLS_BEFORE_SLEEP && !worker->loop; poll++) sched_yield();
        pthread_mutex_lock(&worker->mutex);
        while (!worker->loop) pthread_cond_wait(&worker->has_loop, &worker->mutex);
        pthread_mutex_unlock(&worker->mutex);
        run_items(worker->loop, thread);
        worker->loop = NULL;
    }
}

// Starts workers until there are `wanted`, or the system refuses one.
static void start_workers(int64_t wanted) {
    while (worker_count < MIN(wanted, MOST_WORKERS)) {
        Worker *worker = workers + worker_count;
        worker->loop = NULL;
        pthread_mutex_init(&worker->mutex, NULL);
        pthread_cond_init(&worker->has_loop, NULL);
        pthread_t handle;
        if (pthread_create(&handle, NULL, run_worker, worker) != 0) return;
        worker_count++;
    }
}

// Empties the pool in a forked process, which inherits none of its parent's threads.
static void forget_workers(void) {
    worker_count = 0;
    pthread_mutex_init(&pool_mutex, NULL);
}

__attribute__((constructor)) static void watch_for_forks(void) {
    pthread_atfork(NULL, NULL, forget_workers);
}

// Calls `task` for each item from 0 to count - 1, and returns when all are done.
static void parallel_for(int64_t threads, int64_t count, Task task, const void *arguments) {
    Loop loop = {task, arguments, count, threads, .next_item = 0};
    int64_t wanted_workers = MIN(threads, count) - 1;
    pthread_mutex_lock(&pool_mutex);
    start_workers(wanted_workers);
    int64_t active_workers = MIN(wanted_workers, worker_count);
    EACH(w, active_workers) {
        pthread_mutex_lock(&workers[w].mutex);
        workers[w].loop = &loop;
        pthread_cond_signal(&workers[w].has_loop);
        pthread_mutex_unlock(&workers[w].mutex);
    }
    run_items(&loop, 0);
    EACH(w, active_workers) while (workers[w].loop) sched_yield();
    pthread_mutex_unlock(&pool_mutex);
}
#endif
