// As wakes.c.
use std::sync::{mpsc, Condvar, Mutex};

extern "C" {
    fn gettid() -> i32;
}

fn read_line() {
    std::io::stdin().read_line(&mut String::new()).unwrap();
}

fn hand_over(wait: impl FnOnce() + Send, wake: impl FnOnce()) {
    std::thread::scope(|scope| {
        scope.spawn(|| {
            println!("{0} {1} {0}", std::process::id(), unsafe { gettid() });
            wait()
        });
        read_line();
        wake()
    });
    println!("done");
}

fn main() {
    let (sender, receiver) = mpsc::channel();
    hand_over(move || receiver.recv().unwrap(), || sender.send(()).unwrap());
    let (mutex, condition) = (Mutex::new(()), Condvar::new());
    hand_over(|| drop(condition.wait(mutex.lock().unwrap())), || condition.notify_one());
    let guard = mutex.lock();
    hand_over(|| drop(mutex.lock()), || drop(guard));
    read_line();
}
