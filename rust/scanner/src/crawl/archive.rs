//! The way into an archive: its models at any depth, read on all of the crawl's threads.

mod libraries;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use foldhash::HashSet;
use rayon::prelude::*;

use super::ledger::{Record, Role, Stamp};
use super::shard::{Outcome, Shard};
use super::split;
use crate::error::refused;
use crate::io::archive::{Archive, Member};
use crate::io::source::{lock, stopped};
use crate::reader::{Content, Facts, File, guarded};
use crate::rows::model::Status;
use crate::{Error, Result, has_model_suffix, hub, limits};

const LARGE_ARCHIVE: u64 = 32 << 20;
/// Settings that show their folder to be a model.
const FOLDER_KEYS: [&str; 3] = ["architecture", "step", "data"];

/// All that one stored file holds.
pub(super) struct Contents<'a> {
    shard: &'a Shard<'a>,
    stamp: Stamp,
    checksum: bool,
    archives: AtomicUsize,
    /// Of the models whose rows are written.
    pub entries: Mutex<Vec<i64>>,
}

/// Where a file lies in the stored one.
#[derive(Default)]
pub(super) struct Place {
    /// As the tables spell it.
    pub path: String,
    /// What follows the first `!/`, with links resolved.
    pub real_name: String,
    /// The number of archives around it.
    pub depth: usize,
}

/// What a member adds to its archive.
#[derive(Default)]
struct Part {
    /// Its own first, if it gets one.
    records: Vec<Record>,
    companions: Vec<String>,
    /// One that no row shows.
    failure: Option<Error>,
}

impl<'a> Contents<'a> {
    pub fn new(shard: &'a Shard, stamp: Stamp, checksum: bool) -> Self {
        Self { shard, stamp, checksum, archives: 0.into(), entries: Mutex::default() }
    }

    pub fn read(&self, file: &File, place: &Place) -> Result<Outcome> {
        let kind = match file.read(self.checksum, self.shard.host)? {
            Content::Facts(facts) => return Ok(Outcome { facts, ..Outcome::default() }),
            Content::Archive(kind) => kind,
        };
        let _turn = (place.depth == 0 && kind != "tar" && file.source.size() > LARGE_ARCHIVE).then(wait_for_disk);
        let mut outcome = Outcome { role: Role::Archive, note: Some(kind.into()), ..Outcome::default() };
        let archive = guarded(|| Archive::new(&file.source, kind, place.depth));
        outcome.failure = archive.and_then(|it| self.read_members(&it.into(), place, &mut outcome.inner)).err();
        match outcome.failure {
            Some(error) if place.depth > 0 && error.status() == Status::Unreadable => Err(error),
            _ => Ok(outcome),
        }
    }

    /// What was read before a fault stays in `records`.
    fn read_members(&self, archive: &Arc<Archive>, place: &Place, records: &mut Vec<Record>) -> Result<()> {
        let members = without_hub_blobs(archive);
        let read = |member: &&Member| self.read_member(archive, member, place).transpose();
        // The others are cheapest in the archive's order.
        let (shared, in_order): (Vec<_>, Vec<_>) = members.into_iter().partition(|it| archive.is_at_hand(it));
        let mut parts: Vec<_> = self.shard.reader.threads().install(|| shared.par_iter().filter_map(read).collect());
        parts.extend(in_order.iter().filter_map(read));

        let (mut companions, mut fault, mut unshown) = (Vec::new(), None, None);
        for part in parts {
            match part {
                Ok(part) => {
                    records.extend(part.records);
                    companions.extend(part.companions);
                    unshown = unshown.or(part.failure);
                }
                Err(error) if error.status() == Status::Unreadable => return Err(error),
                Err(error) => fault = fault.or(Some(error)),
            }
        }
        if libraries::is_app(&place.path) && records.iter().any(|record| record.model.is_some()) {
            records.extend(self.read_libraries(archive, place)?);
        }
        let name_of = |record: &Record| record.path[place.path.len() + "!/".len()..].to_owned();
        let mut listed: HashSet<_> = records.iter().map(name_of).collect();
        // The other files of a model's folder and its subfolders, such as its tokenizer.
        let described =
            records.iter().filter(|record| record.settings.iter().any(|(key, _)| FOLDER_KEYS.contains(&&**key)));
        let folders: HashSet<_> = described.map(|record| split(&name_of(record)).0.to_owned()).collect();
        if !folders.is_empty() {
            let is_in = |name: &str| folders.contains(split(name).0);
            let names = without_hub_blobs(archive).into_iter().map(|member| member.name.as_str());
            let near = names.filter(|name| is_in(name) || is_in(split(name).0.trim_end_matches('/')));
            companions.extend(near.map(Into::into));
        }
        for name in companions.into_iter().filter(|name| listed.insert(name.clone())) {
            let record = |member| self.record(member, place.inside(&name, member), Outcome::default());
            records.extend(archive.find(&name).map(record));
        }
        fault.or(archive.fault.clone()).map_or(Ok(()), Err)?;
        if self.checksum && records.iter().any(|record| record.model.is_some()) {
            let blamed: HashSet<_> = records.iter().filter(|it| it.role != Role::Archive).map(name_of).collect();
            if let Some(name) = archive.corrupt_members()?.iter().find(|name| !blamed.contains(name.as_str())) {
                return Err(Error::BadChecksum(format!("the member {name} fails its CRC")));
            }
        }
        unshown.map_or(Ok(()), Err)
    }

    /// Those that hold a runtime, or could not be read.
    fn read_libraries(&self, archive: &Archive, above: &Place) -> Result<Vec<Record>> {
        let read = |member: &&Member| {
            let source = archive.open(member).map(|it| it.stopping_on(&self.shard.reader.stop));
            let outcome = match source.and_then(|it| libraries::read(&it)) {
                Ok(settings) if settings.is_empty() => return None,
                Ok(settings) => Outcome { facts: Facts { settings, ..Facts::default() }, ..Outcome::default() },
                Err(error) if error.status() == Status::Unreadable => return Some(Err(error)),
                Err(error) => Outcome::failed(error),
            };
            Some(Ok(self.record(member, above.inside(&member.name, member), outcome)))
        };
        let mut members = archive.candidates();
        members.retain(|member| member.name.ends_with(".so") && !member.is_link());
        self.shard.reader.threads().install(|| members.par_iter().filter_map(read).collect())
    }

    /// None for a member that is of no interest.
    fn read_member(&self, archive: &Arc<Archive>, member: &Member, above: &Place) -> Result<Option<Part>> {
        self.check_limits()?;
        let (name, is_expected) = (member.name.as_str(), has_model_suffix(&member.name));
        let Some(target) =
            archive.find(name).filter(|target| is_expected || !target.is_link() || hub::is_in_snapshot(name))
        else {
            return Ok(None);
        };
        let place = above.inside(name, target);
        let read = |source| self.read(&File { source, path: name, archive: Some(archive) }, &place);
        let mut outcome = match archive.open(target).map(|it| it.stopping_on(&self.shard.reader.stop)).and_then(read) {
            Err(error) if error.status() == Status::Unreadable => return Err(error),
            outcome => outcome.unwrap_or_else(Outcome::failed),
        };
        if outcome.role == Role::Archive {
            self.archives.fetch_add(1, Relaxed);
        } else if outcome.facts.model.is_none()
            && outcome.facts.settings.is_empty()
            && !(is_expected && outcome.failure.is_some())
        {
            return Ok(outcome.failure.map(|error| Part { failure: Some(error.within(name)), ..Part::default() }));
        }
        outcome.facts.watched.clear(); // the archive is read again as a whole
        let companions = outcome.facts.claims.iter().map(|claim| [split(name).0, claim].concat()).collect();
        let nested = std::mem::take(&mut outcome.inner);
        let records = std::iter::once(self.record(target, place, outcome)).chain(nested).collect();
        Ok(Some(Part { records, companions, failure: None }))
    }

    fn record(&self, member: &Member, place: Place, outcome: Outcome) -> Record {
        let stamp =
            Stamp::of_member(&self.stamp.file_id(), &place.real_name, member.size, member.modified_ns(), member.crc32);
        let record = self.shard.record(
            place.path,
            Some(Stamp { user: self.stamp.user, ..stamp }),
            false,
            self.checksum,
            outcome,
        );
        lock(&self.entries).extend(record.model.as_ref().map(|model| model.entry));
        record
    }

    fn check_limits(&self) -> Result<()> {
        if self.shard.reader.is_stopped() {
            Err(stopped())
        } else if lock(&self.entries).len() > limits::ARCHIVE_MODELS || self.shard.rows.is_nearly_full() {
            Err(refused!("it holds more than {} models", limits::ARCHIVE_MODELS))
        } else if self.archives.load(Relaxed) > limits::NESTED_ARCHIVES {
            Err(refused!("it holds more than {} archives", limits::NESTED_ARCHIVES))
        } else {
            Ok(())
        }
    }
}

impl Place {
    fn inside(&self, name: &str, target: &Member) -> Self {
        let real_name =
            if self.depth == 0 { target.name.to_string() } else { format!("{}!/{}", self.real_name, target.name) };
        Self { path: format!("{}!/{name}", self.path), real_name, depth: self.depth + 1 }
    }
}

/// In a packed Hugging Face cache, a blob is read under the name that links to it.
fn without_hub_blobs(archive: &Archive) -> Vec<&Member> {
    let mut members = archive.candidates();
    let in_snapshots = members.iter().filter(|member| member.is_link() && !hub::origin(&member.name).is_empty());
    let targets: HashSet<_> = in_snapshots.filter_map(|link| Some(&archive.find(&link.name)?.name)).collect();
    members.retain(|member| !(targets.contains(&member.name) && member.name.contains("/blobs/")));
    members
}

/// A large compressed archive may fill gigabytes of temporary files, so only two are open at a time.
fn wait_for_disk() -> MutexGuard<'static, ()> {
    static TURNS: [Mutex<()>; 2] = [Mutex::new(()), Mutex::new(())];
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let free = TURNS.iter().find_map(|turn| turn.try_lock().ok());
    free.unwrap_or_else(|| lock(&TURNS[NEXT.fetch_add(1, Relaxed) % TURNS.len()]))
}
