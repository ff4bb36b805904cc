//! Reading a batch of files into rows. Those that need a Python decoder wait for its outcome.

use std::hash::{Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::columns::{ModelRows, Tables};
use super::ledger::{Indexed, Links, Record, Role, Stamp, from_msgpack, to_msgpack};
use super::plan::SHARD_SHIFT;
use super::walk::{Obstacle, Seen};
use super::{is_local, split};
use crate::detect::magic::HEAD_BYTES;
use crate::error::refused;
use crate::io::archive::has_archive_suffix;
use crate::io::source::open_file;
use crate::rows::model::Status;
use crate::text::{Text, to_path};
use crate::{Error, Found, Model, Result, Source, has_model_suffix, scan};

/// The kernel stamps files by a clock that ticks at least this often.
const CLOCK_TICK: Duration = Duration::from_millis(11);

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

/// What a file turned out to be. Python's `Outcome` has the same fields.
#[derive(Default, Deserialize)]
pub struct Outcome {
    pub model: Option<Model>,
    /// Of a file that is no model.
    pub role: Role,
    pub note: Option<String>,
    /// What kept a file from being read, if that leaves open whether it is or holds a model.
    pub failure: Option<Status>,
    pub claims: Vec<Text>,
    pub watched: Vec<Text>,
    pub inner: Vec<Inner>,
}

/// A member of an archive.
#[derive(Deserialize)]
pub struct Inner {
    /// What follows the `!/` in its path.
    pub name: String,
    /// The same, with links resolved.
    pub real_name: String,
    pub size: u64,
    pub modified: i64,
    pub crc32: u32,
    pub outcome: Outcome,
}

pub struct Shard {
    next_id: i64,
    last_id: i64,
    jobs: Vec<Option<Job>>,
    records: Vec<Record>,
    rows: ModelRows,
}

impl Shard {
    pub fn new(order: &[u8]) -> Result<Self> {
        let Order { first_id, jobs } = from_msgpack(order)?;
        let (records, jobs) = (Vec::with_capacity(jobs.len()), jobs.into_iter().map(Some).collect());
        Ok(Self {
            next_id: first_id,
            last_id: first_id + (1 << SHARD_SHIFT) - 1,
            jobs,
            records,
            rows: ModelRows::default(),
        })
    }

    /// Read the local files that need no Python. The others come back for [`Self::add`], each as its number, its path,
    /// its size, and whether to checksum it.
    pub fn scan(&mut self) -> Vec<(usize, String, u64, bool)> {
        let mut waiting = Vec::new();
        for number in 0..self.jobs.len() {
            let Some(mut job) = self.jobs[number].take() else { continue };
            let size = job.seen.stamp.unwrap_or_default().size;
            let outcome = match job.seen.obstacle.take() {
                Some(obstacle) => Some(blocked(*obstacle)),
                None if is_local(&job.seen.path) => {
                    read(&mut job.seen, job.checksum).unwrap_or_else(|error| Some(Outcome::failed(error)))
                }
                None if size == 0 && !has_model_suffix(&job.seen.path) => Some(Outcome::default()),
                None => None,
            };
            match outcome {
                Some(outcome) => self.record(job, outcome),
                None => {
                    waiting.push((number, job.seen.path.clone(), size, job.checksum));
                    self.jobs[number] = Some(job);
                }
            }
        }
        waiting
    }

    /// Take a decoder's outcome, as MessagePack.
    pub fn add(&mut self, number: usize, outcome: &[u8]) {
        let Some(job) = self.jobs.get_mut(number).and_then(Option::take) else { return };
        let now = || std::fs::metadata(to_path(&job.seen.path)).ok().map(|metadata| Stamp::of(&metadata));
        let mut outcome = from_msgpack::<Outcome>(outcome).unwrap_or_else(|error| {
            Outcome::from(Model::default().failed(error.within("it holds a value that no table can")))
        });
        if is_local(&job.seen.path) && outcome.is_or_holds_a_model() && now() != job.seen.stamp {
            outcome = Outcome::overtaken(outcome.model);
        }
        outcome
            .model
            .iter_mut()
            .chain(outcome.inner.iter_mut().filter_map(|inner| inner.outcome.model.as_mut()))
            .for_each(Model::complete);
        self.record(job, outcome);
    }

    /// The rows, and the records for [`Plan::record`](super::Plan::record).
    pub fn finish(self) -> (Tables, Vec<u8>) {
        (self.rows.finish(), to_msgpack(&self.records))
    }

    fn record(&mut self, Job { seen, was_model, checksum }: Job, mut outcome: Outcome) {
        if outcome.inner.len() as i64 >= self.last_id - self.next_id - self.jobs.len() as i64 {
            outcome = Outcome::failed(refused!("it holds too many models"));
        }
        let mut record = self.index(seen.path, seen.stamp, was_model, outcome);
        record.checksummed = checksum;
        record.links.iter_mut().flat_map(|links| &mut links.inner).for_each(|inner| inner.checksummed = checksum);
        self.records.push(record);
    }

    fn index(&mut self, path: String, stamp: Option<Stamp>, was_model: bool, outcome: Outcome) -> Record {
        let Outcome { mut model, mut role, note, failure, claims, watched, inner } = outcome;
        if let (None, Some(status), Role::Other) = (&model, failure, role)
            && (was_model || has_model_suffix(&path))
        {
            model = Some(Model { status, error: note.clone(), ..Model::default() });
        }
        if failure.is_some() && role == Role::Other && has_archive_suffix(&path) {
            role = Role::Archive;
        }
        // The plan passes over these before they are read, but it cannot see into archives.
        model.take_if(|_| crate::hub::bookkeeping(&path).is_some());
        if let Some(model) = &mut model {
            crate::hub::origin(&path).iter().for_each(|(key, value)| model.note(key, value));
        }
        let outer = stamp.unwrap_or_default();
        let member = |Inner { name, real_name, size, modified, crc32, outcome }| {
            let stamp = Stamp::of_member(&outer.file_id(), &real_name, size, modified, crc32);
            self.index(format!("{path}!/{name}"), Some(stamp), false, outcome)
        };
        let inner: Vec<_> = inner.into_iter().map(member).collect();
        let status = model.as_ref().map(|model| model.status).or(failure);
        Record {
            retry: (status == Some(Status::Unreadable) && stamp.is_some()) || inner.iter().any(|inner| inner.retry),
            role: match role {
                _ if model.is_some() => Role::Artifact,
                Role::Other if failure.is_some() => Role::Skipped,
                role => role,
            },
            unread: model.is_none() && failure.is_some() && role != Role::Other,
            model: model.map(|model| Box::new(self.add_rows(&path, stamp, &model))),
            links: (claims.len() + watched.len() + inner.len() > 0).then(|| Box::new(Links { claims, watched, inner })),
            note: note.map(Into::into),
            path,
            stamp,
            ..Record::default()
        }
    }

    fn add_rows(&mut self, path: &str, stamp: Option<Stamp>, model: &Model) -> Indexed {
        self.next_id += 1;
        self.rows.push(self.next_id, path, stamp, model);
        Indexed {
            entry: self.next_id,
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
    fn failed(error: Error) -> Self {
        let Model { status, error, .. } = Model::default().failed(error);
        Self { failure: Some(status), note: error, ..Self::default() }
    }

    /// The file changed while it was read, so nothing that was found in it holds.
    fn overtaken(model: Option<Model>) -> Self {
        match model {
            Some(Model { format, framework, .. }) => {
                Model { format, framework, ..Model::default() }.failed(Error::changed_while_read()).into()
            }
            None => Self { role: Role::Archive, ..Self::failed(Error::changed_while_read()) },
        }
    }

    fn is_or_holds_a_model(&self) -> bool {
        self.model.is_some() || self.role == Role::Archive
    }
}

impl From<Model> for Outcome {
    fn from(model: Model) -> Self {
        Self { model: Some(model), ..Self::default() }
    }
}

fn blocked(obstacle: Obstacle) -> Outcome {
    match obstacle {
        Obstacle::Skipped(note) => Outcome { role: Role::Skipped, note: Some(note), ..Outcome::default() },
        Obstacle::Passed(note) => Outcome { note: Some(note), ..Outcome::default() },
        Obstacle::Unreadable(cause) => Outcome::failed(Error::Unreadable(cause)),
        Obstacle::Unlisted(cause) => Outcome { role: Role::Skipped, ..Outcome::failed(Error::Unreadable(cause)) },
    }
}

/// None if the file needs Python. The stamp becomes that of the bytes that were read.
fn read(seen: &mut Seen, checksum: bool) -> Result<Option<Outcome>> {
    let (file, metadata) = open_file(&to_path(&seen.path))?;
    let (file, stamp) = (Arc::new(file), Stamp::of(&metadata));
    seen.stamp = Some(stamp);
    wait_for_the_clock(&stamp);
    let source = match stamp.size <= HEAD_BYTES || has_model_suffix(&seen.path) {
        true => Source::load_file(file.clone(), stamp.size)?,
        false => Source::from_file(file.clone(), stamp.size),
    };
    let found = catch_unwind(AssertUnwindSafe(|| scan(&source, split(&seen.path).1)));
    Ok(match found.unwrap_or_else(|_| Err(refused!("the scanner failed on it: please report this file")))? {
        Found::Nothing => Some(Outcome::default()),
        Found::Model(_) if checksum => None,
        Found::Model(model) if Stamp::of(&file.metadata()?) != stamp => Some(Outcome::overtaken(Some(model))),
        Found::Model(model) => Some(model.into()),
        Found::Nominated(_) | Found::Container(_) => None,
    })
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
    let mut hasher = Xxh3Default::new();
    (&model.format, model.status, &model.error, &model.content_fingerprint).hash(&mut hasher);
    if model.content_fingerprint.is_none() {
        (&model.format_version, &model.producer_version, &model.members, &model.imports, &model.operators)
            .hash(&mut hasher);
        model.tensors.iter().for_each(|tensor| (&tensor.name, &tensor.dtype, &tensor.shape).hash(&mut hasher));
    }
    hasher.finish()
}
