import java.util.concurrent.*;

public class Waits {
    static final Object accounts = new Object(), ledger = new Object();
    static final CountDownLatch bothHold = new CountDownLatch(2);

    static void reserve() throws InterruptedException {
        Thread.sleep(30);
    }

    static void meet() {
        bothHold.countDown();
        while (bothHold.getCount() > 0)
            Thread.yield();
    }

    static void debit() {
        synchronized (accounts) { meet(); synchronized (ledger) { meet(); } }
    }

    static void credit() {
        synchronized (ledger) { meet(); synchronized (accounts) { meet(); } }
    }

    public static void main(String[] arguments) throws Exception {
        ScheduledExecutorService pool = Executors.newSingleThreadScheduledExecutor();
        System.out.println(ProcessHandle.current().pid());
        if (arguments[0].equals("orders")) {
            for (int order = 0; order < 40; order++)
                pool.submit(() -> { reserve(); return 0; }).get();
        } else if (arguments[0].equals("queue")) {
            BlockingQueue<Integer> orders = new ArrayBlockingQueue<>(2);
            Future<?> done = pool.submit(() -> { while (orders.take() > 0) reserve(); return 0; });
            for (int left = 50; left >= 0; left--)
                orders.put(left);
            done.get();
        } else if (arguments[0].equals("timer")) {
            pool.schedule(() -> 0, 100, TimeUnit.SECONDS).get();
        } else {
            Thread other = new Thread(Waits::credit);
            other.start();
            debit();
        }
        pool.shutdown();
    }
}
