//! Keeping calls to slow storage in flight. Threads are added while calls are seen to wait, and only as many as
//! keep the jobs' cores busy, so a local disk gets none.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread::{Builder, Scope};
use std::time::{Duration, Instant};

use rustix::process::{Resource, getrlimit};
use rustix::time::{ClockId, clock_gettime};

use super::source::lock;

/// A call that takes longer was not answered from the kernel's cache.
pub const SLOW_CALL: Duration = Duration::from_micros(200);
/// A slow call adds this to the score and a quick one takes 1 off, so it rises if more than a fifth are slow.
const SLOW_POINTS: u32 = 4;
const SLOW_SCORE: u32 = 3 * SLOW_POINTS;
/// Its stack.
pub const MEMORY_PER_THREAD: u64 = 8 << 20;
const MOST_PER_JOB: usize = 64;
const MOST_THREADS: u64 = 256;
/// For each thread: its file, a companion, a decoder's socket and a temporary file, and as many for all else.
const DESCRIPTORS: u64 = 8;
/// The weight of the earlier tasks in the running sums.
const DECAY: f64 = 0.97;

/// What has been seen of the storage.
#[derive(Default)]
pub struct Latency {
    score: AtomicU32,
    /// The seconds that recent tasks on slow storage took: in all, and on a core.
    seconds: Mutex<(f64, f64)>,
}

impl Latency {
    /// For storage that is known to be slow. The first tasks then need not run alone to show it.
    pub fn high() -> Self {
        Self { score: (4 * SLOW_SCORE).into(), seconds: Mutex::new((0.001 * MOST_PER_JOB as f64, 0.001)) }
    }

    /// `call` must compute next to nothing.
    pub fn time<T>(&self, call: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = call();
        let old = self.score.load(Relaxed);
        let new = if start.elapsed() > SLOW_CALL { old + SLOW_POINTS } else { old.saturating_sub(1) };
        if new != old {
            self.score.store(new.min(4 * SLOW_SCORE), Relaxed);
        }
        result
    }

    pub fn is_high(&self) -> bool {
        self.score.load(Relaxed) >= SLOW_SCORE
    }

    fn measure<T>(&self, task: impl FnOnce() -> T) -> T {
        if !self.is_high() {
            return task();
        }
        let (start, computed) = (Instant::now(), cpu_seconds());
        let result = task();
        let (all, on_core) = (start.elapsed().as_secs_f64(), cpu_seconds() - computed);
        let mut sums = lock(&self.seconds);
        *sums = (sums.0 * DECAY + all, sums.1 * DECAY + on_core);
        result
    }

    /// How many tasks like the recent ones keep one core busy.
    fn tasks_per_core(&self) -> usize {
        let (all, on_core) = if self.is_high() { *lock(&self.seconds) } else { (1.0, 1.0) };
        ((all / on_core).round() as usize).clamp(1, MOST_PER_JOB)
    }
}

fn cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// The threads that the process can afford, if each needs `memory` bytes.
pub fn most_threads(memory: u64) -> usize {
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    MOST_THREADS.min(descriptors / DESCRIPTORS).min(crate::memory::budget() / memory) as usize
}

pub struct Threads<'a> {
    pub latency: &'a Latency,
    /// The cores to keep busy.
    pub jobs: usize,
    pub least: usize,
    pub most: usize,
}

impl Threads<'_> {
    /// Do the tasks, the last one first, and those that `work` gives in turn. The calling thread takes part.
    pub fn run<T: Send>(&self, tasks: Vec<T>, work: impl Fn(T) -> Vec<T> + Sync) {
        let queue = Queue { tasks, running: 1, starting: 1 };
        let run = Run { threads: self, queue: Mutex::new(queue), work };
        std::thread::scope(|scope| run.serve(scope));
    }

    fn wanted(&self) -> usize {
        (self.jobs * self.latency.tasks_per_core()).min(self.most).max(self.least).max(1)
    }
}

struct Run<'a, T, F> {
    threads: &'a Threads<'a>,
    queue: Mutex<Queue<T>>,
    work: F,
}

struct Queue<T> {
    tasks: Vec<T>,
    running: usize,
    /// Those of the running threads that have yet to take their first task.
    starting: usize,
}

impl<T: Send, F: Fn(T) -> Vec<T> + Sync> Run<'_, T, F> {
    /// A thread ends when it finds no task or is one too many, and starts others when they are too few.
    fn serve<'s>(&'s self, scope: &'s Scope<'s, '_>) {
        let mut queue = lock(&self.queue);
        queue.starting -= 1;
        // The margin spares threads from ending and starting with each swing of the measure.
        while let wanted = self.threads.wanted()
            && queue.running <= wanted + wanted / 2
            && let Some(task) = queue.tasks.pop()
        {
            let untaken = queue.tasks.len().saturating_sub(queue.starting);
            let added = wanted.saturating_sub(queue.running).min(untaken);
            (queue.running, queue.starting) = (queue.running + added, queue.starting + added);
            drop(queue);
            let refused = (0..added).filter(|_| Builder::new().spawn_scoped(scope, || self.serve(scope)).is_err());
            let refused = refused.count();
            let mut further = self.threads.latency.measure(|| (self.work)(task));

            queue = lock(&self.queue);
            (queue.running, queue.starting) = (queue.running - refused, queue.starting - refused);
            queue.tasks.append(&mut further);
        }
        queue.running -= 1;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;

    use super::*;

    /// The most tasks that ran at once, of the 200 that a first one gives. Each sleeps, in a call or outside it.
    fn peak(is_storage_slow: bool, most: usize) -> usize {
        let (latency, [now, peak, done]) = (Latency::default(), <[AtomicUsize; 3]>::default());
        Threads { latency: &latency, jobs: 2, least: 2, most }.run(vec![200], |children| {
            peak.fetch_max(now.fetch_add(1, Relaxed) + 1, Relaxed);
            let sleep = || std::thread::sleep(Duration::from_millis(5));
            if is_storage_slow {
                latency.time(sleep)
            } else {
                latency.time(|| sleep)()
            }
            now.fetch_sub(1, Relaxed);
            done.fetch_add(1, Relaxed);
            vec![0; children]
        });
        assert_eq!(done.into_inner(), 201);
        peak.into_inner()
    }

    #[test]
    fn only_slow_calls_add_threads_and_only_up_to_the_limit() {
        assert_eq!(peak(false, 16), 2);
        assert!((3..=16).contains(&peak(true, 16)));
    }
}
