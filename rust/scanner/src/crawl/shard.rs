//! Reading a batch of files into rows and records.

use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use rayon::{ThreadPool, ThreadPoolBuilder};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::archive::{Contents, Place};
use super::columns::Tables;
use super::ledger::{Evidence, Indexed, Links, Record, Role, Stamp, from_msgpack, to_msgpack};
use super::moves::{sample_of_bytes, sample_of_file};
use super::rows::Rows;
use super::walk::{Obstacle, Seen};
use super::{is_local, split};
use crate::detect::magic::HEAD_BYTES;
use crate::formats::{has_archive_suffix, has_suffix};
use crate::io::checksum::checksum as digest_of;
use crate::io::in_flight::{Latency, Threads, most_threads};
use crate::io::source::{lock, open_file, stopped};
use crate::reader::{Facts, File, Host};
use crate::rows::model::Status;
use crate::text::to_path;
use crate::{Error, Model, Result, Source, has_model_suffix, hub, memory};

/// The kernel stamps files by a clock that ticks at least this often.
const CLOCK_TICK: Duration = Duration::from_millis(11);
/// For each job. Most of an object's time is spent waiting.
const OBJECTS_IN_FLIGHT: usize = 64;
const MEMORY_PER_FILE: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Job {
    pub seen: Seen,
    pub was_model: bool,
    pub checksum: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub first_id: i64,
    pub jobs: Vec<Job>,
}

/// What the shards of one crawl share on one machine.
pub struct Reader {
    jobs: usize,
    threads: OnceLock<ThreadPool>,
    latency: Latency,
    pub(super) stop: Arc<AtomicBool>,
}

impl Reader {
    pub fn new(jobs: usize, is_slow: bool) -> Self {
        let latency = if is_slow { Latency::high() } else { Latency::default() };
        Self { jobs, threads: OnceLock::new(), latency, stop: Arc::default() }
    }

    /// Read a shard. Its rows go to `write`, and its records come back for [`Plan::record`](super::Plan::record).
    pub fn index(&self, order: &[u8], host: &dyn Host, write: &(dyn Fn(Tables) + Sync)) -> Result<Vec<u8>> {
        let Order { first_id, mut jobs } = from_msgpack(order)?;
        let shard = Shard { reader: self, host, rows: Rows::new(first_id, write) };
        let records = Mutex::new(Vec::with_capacity(jobs.len()));
        let most = most_threads(MEMORY_PER_FILE) / self.jobs;
        let least = jobs.iter().filter(|job| !is_local(&job.seen.path)).count().min(OBJECTS_IN_FLIGHT);
        let least = least.min((memory::budget() / MEMORY_PER_FILE) as usize / self.jobs);
        jobs.reverse();
        Threads { latency: &self.latency, jobs: 1, least, most }.run(jobs, |job| {
            let record = (!self.is_stopped()).then(|| shard.index(job));
            lock(&records).extend(record);
            Vec::new()
        });
        if self.is_stopped() {
            return Err(stopped());
        }
        shard.rows.finish();
        Ok(to_msgpack(&*lock(&records)))
    }

    /// The URL and size of each object in a shard.
    pub fn objects(order: &[u8]) -> Result<Vec<(String, u64)>> {
        let seen = from_msgpack::<Order>(order)?.jobs.into_iter().map(|job| job.seen);
        Ok(seen.filter(|it| !is_local(&it.path)).map(|it| (it.path, it.stamp.unwrap_or_default().size)).collect())
    }

    /// Every shard ends at its next read.
    pub fn stop(&self) {
        self.stop.store(true, Relaxed);
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.stop.load(Relaxed)
    }

    /// For the members of archives.
    pub(super) fn threads(&self) -> &ThreadPool {
        self.threads.get_or_init(|| ThreadPoolBuilder::new().num_threads(self.jobs).build().expect("threads can start"))
    }
}

/// What a file turned out to be.
#[derive(Default)]
pub(super) struct Outcome {
    pub facts: Facts,
    /// Of a model that is a file of its own.
    pub sample: Option<u64>,
    /// Of a file that is no model.
    pub role: Role,
    pub note: Option<String>,
    /// What kept a file from being read, if that leaves open whether it is or holds a model.
    pub failure: Option<Error>,
    /// The models and companions in an archive, at any depth.
    pub inner: Vec<Record>,
}

pub(super) struct Shard<'a> {
    pub reader: &'a Reader,
    pub host: &'a dyn Host,
    pub rows: Rows<'a>,
}

impl Shard<'_> {
    fn index(&self, Job { mut seen, was_model, checksum }: Job) -> Record {
        let outcome = match seen.obstacle.take() {
            Some(obstacle) => blocked(*obstacle),
            None => self.read(&mut seen, checksum).unwrap_or_else(Outcome::failed),
        };
        self.record(seen.path, seen.stamp, was_model, checksum, outcome)
    }

    /// The stamp becomes that of the bytes that were read.
    fn read(&self, seen: &mut Seen, checksum: bool) -> Result<Outcome> {
        let (path, mut stamp) = (seen.path.as_str(), seen.stamp.unwrap_or_default());
        let (source, local) = if is_local(path) {
            let (file, metadata) = self.reader.latency.time(|| open_file(&to_path(path)))?;
            let file = Arc::new(file);
            stamp = *seen.stamp.insert(Stamp::of(&metadata));
            wait_for_the_clock(&stamp);
            (self.start_reading(&file, stamp.size, has_model_suffix(path))?, Some(file))
        } else {
            (self.host.open(path)?, None)
        };
        let file = File { source: source.stopping_on(&self.reader.stop), path, archive: None };
        let contents = Contents::new(self, stamp, checksum);
        let outcome = contents.read(&file, &Place { path: path.into(), ..Place::default() });
        let mut outcome = outcome.unwrap_or_else(Outcome::failed);
        outcome.sample = outcome.facts.model.as_ref().and_then(|model| match file.source.in_memory() {
            Some(bytes) => sample_of_bytes(bytes),
            // Its CRCs cover all of its weights.
            None if model.content_fingerprint.is_some() && !model.members.is_empty() => None,
            None => sample_of_file(local.as_ref()?, stamp.size, self.reader.latency.is_high()),
        });

        if checksum && outcome.role == Role::Other && outcome.facts.model.is_none() && may_go_with_model(path, stamp) {
            outcome.facts.settings.push(("sha256".into(), digest_of(&file.source, |_, _| {})?.sha256.into()));
        }

        let has_changed = |file: &Arc<std::fs::File>| file.metadata().ok().map(|now| Stamp::of(&now)) != Some(stamp);
        let changed =
            local.filter(|_| outcome.facts.model.is_some() || outcome.role == Role::Archive).filter(has_changed);
        // A reader that tries several things may have taken a failed read for a wrong guess.
        let fault = (changed.map(|_| Error::changed_while_read()).or(file.source.fault()))
            .or(outcome.failure.clone().filter(|error| error.status() == Status::Unreadable));
        let Some(fault) = fault else { return Ok(outcome) };
        self.rows.retire(&lock(&contents.entries));
        Ok(outcome.voided(fault))
    }

    /// The first read is timed too: a disk may have its names in the cache, and not its contents.
    fn start_reading(&self, file: &Arc<std::fs::File>, size: u64, is_promising: bool) -> Result<Source> {
        self.reader.latency.time(|| {
            let source = match size <= HEAD_BYTES || is_promising {
                true => Source::load_file(file.clone(), size)?,
                false => Source::from_file(file.clone(), size),
            };
            source.peek(0, HEAD_BYTES)?;
            Ok(source)
        })
    }

    pub fn record(
        &self,
        path: String,
        stamp: Option<Stamp>,
        was_model: bool,
        checksum: bool,
        outcome: Outcome,
    ) -> Record {
        let Outcome {
            facts: Facts { mut model, claims, watched, settings, .. },
            sample,
            mut role,
            note,
            failure,
            inner,
        } = outcome;
        if let (None, Some(error), Role::Other) = (&model, &failure, role)
            && (was_model || has_model_suffix(&path))
        {
            model = Some(Model::default().failed(error.clone()));
        }
        if failure.is_some() && role == Role::Other && has_archive_suffix(&path) {
            role = Role::Archive;
        }
        // The plan passes over these before they are read, but it cannot see into archives.
        model.take_if(|_| hub::bookkeeping(&path).is_some());
        if let Some(model) = &mut model {
            hub::origin(&path).iter().for_each(|(key, value)| model.note(key, value));
        }
        let (status, kind) = match (&model, &failure) {
            (Some(model), _) => (model.status, model.error_kind.as_deref()),
            (None, Some(error)) => (error.status(), Some(error.kind())),
            (None, None) => (Status::Ok, None),
        };
        let error_kind = kind.filter(|_| model.is_none()).map(Into::into);
        let evidence = model.as_ref().map(|model| Evidence::of(model, sample).into());
        // These say nothing about the file.
        let may_pass = status == Status::Unreadable || matches!(kind, Some("internal" | "timeout" | "out-of-memory"));
        Record {
            retry: (may_pass && stamp.is_some()) || inner.iter().any(|inner| inner.retry),
            role: match role {
                _ if model.is_some() => Role::Artifact,
                Role::Other if failure.is_some() => Role::Skipped,
                role => role,
            },
            unread: model.is_none() && failure.is_some() && role != Role::Other,
            model: model.map(|model| Box::new(self.add_rows(&path, stamp, &model))),
            links: (claims.len() + watched.len() + inner.len() > 0).then(|| Box::new(Links { claims, watched, inner })),
            note: failure.map(|error| error.to_string()).or(note).map(Into::into),
            checksummed: checksum,
            evidence,
            error_kind,
            settings,
            path,
            stamp,
            ..Record::default()
        }
    }

    fn add_rows(&self, path: &str, stamp: Option<Stamp>, model: &Model) -> Indexed {
        Indexed {
            entry: self.rows.add(path, stamp, model),
            format: model.format.clone(),
            status: model.status,
            facts: digest(model),
            companions: 0,
            sha256: model.sha256.as_ref().map(|sha256| xxh3_64(sha256.as_bytes())),
            hidden: false,
        }
    }
}

impl Outcome {
    pub fn failed(error: Error) -> Self {
        Self { failure: Some(error), ..Self::default() }
    }

    /// Nothing that was found in the file holds. With no members in the outcome, an archive keeps those of the last crawl.
    fn voided(self, fault: Error) -> Self {
        match self.facts.model {
            Some(Model { format, framework, .. }) => {
                Self { facts: Model { format, framework, ..Model::default() }.failed(fault).into(), ..Self::default() }
            }
            None if fault.kind() == "archived" => blocked(Obstacle::Skipped(fault.to_string())),
            None => Self { role: self.role, ..Self::failed(fault) },
        }
    }
}

/// Configs, tokenizers, cards and code, whose checksums can prove a model's whole folder a copy. Data sets are spared.
pub(super) fn may_go_with_model(path: &str, stamp: Stamp) -> bool {
    const SUFFIXES: [&str; 13] = [
        "json",
        "txt",
        "md",
        "yaml",
        "yml",
        "py",
        "jinja",
        "model",
        "spm",
        "tiktoken",
        "pbtxt",
        "toml",
        "gitattributes",
    ];
    let name = split(path).1;
    stamp.size <= 64 << 20 && (has_suffix(name, &SUFFIXES) || ["MLmodel", "LICENSE", "NOTICE"].contains(&name))
}

fn blocked(obstacle: Obstacle) -> Outcome {
    match obstacle {
        Obstacle::Skipped(note) => Outcome { role: Role::Skipped, note: Some(note), ..Outcome::default() },
        Obstacle::Passed(note) => Outcome { note: Some(note), ..Outcome::default() },
        Obstacle::Unreadable(cause) => Outcome::failed(Error::Unreadable(cause)),
        Obstacle::Unlisted(cause) => Outcome { role: Role::Skipped, ..Outcome::failed(Error::Unreadable(cause)) },
    }
}

/// A second write within one tick of the first would leave the stamp as it is, and never be noticed.
fn wait_for_the_clock(stamp: &Stamp) {
    let changed = SystemTime::UNIX_EPOCH + Duration::from_nanos(stamp.changed.max(0) as u64);
    if let Some(rest) = changed.elapsed().ok().and_then(|age| CLOCK_TICK.checked_sub(age)) {
        std::thread::sleep(rest);
    }
}

/// Tells an edit that kept the size and the mtime from a `chmod`.
fn digest(model: &Model) -> u64 {
    let mut hasher = Gathered(Vec::with_capacity(1 << 14));
    (&model.format, model.status, &model.error, &model.content_fingerprint).hash(&mut hasher);
    if model.content_fingerprint.is_none() {
        (&model.format_version, &model.producer_version, &model.members, &model.imports, &model.operators)
            .hash(&mut hasher);
        model.tensors.iter().for_each(|tensor| (&tensor.name, &tensor.dtype, &tensor.shape).hash(&mut hasher));
    }
    hasher.finish()
}

/// Hashes all at once, which is far quicker than a few bytes at a time.
struct Gathered(Vec<u8>);

impl Hasher for Gathered {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        xxh3_64(&self.0)
    }
}
