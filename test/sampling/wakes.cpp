// As wakes.c.
#include <atomic>
#include <condition_variable>
#include <cstdio>
#include <future>
#include <semaphore>
#include <thread>
#include <unistd.h>

template <class Wait, class Wake> static void hand_over(Wait wait, Wake wake)
{
    std::thread waiter([&] {
        dprintf(STDOUT_FILENO, "%d %d %d\n", getpid(), gettid(), getpid());
        wait();
    });
    getchar();
    wake();
    waiter.join();
    dprintf(STDOUT_FILENO, "done\n");
}

int main()
{
    std::promise<void> promise;
    hand_over([&] { promise.get_future().wait(); }, [&] { promise.set_value(); });
#if __cplusplus >= 202002L // not for the linter
    std::atomic<int> word;
    hand_over([&] { word.wait(0); }, [&] { word = 1, word.notify_one(); });
    std::atomic<long> wide;
    hand_over([&] { wide.wait(0); }, [&] { wide = 1, wide.notify_all(); });
    std::binary_semaphore semaphore(0);
    hand_over([&] { semaphore.acquire(); }, [&] { semaphore.release(); });
#endif
    std::mutex mutex;
    std::condition_variable condition;
    hand_over(
        [&] {
            std::unique_lock<std::mutex> lock(mutex);
            condition.wait(lock);
        },
        [&] { condition.notify_one(); });
    getchar();
}
