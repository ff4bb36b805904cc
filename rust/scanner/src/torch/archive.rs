//! torch's zip container: members below one top folder, a version record, pickles and their storages.

use std::cell::{Cell, RefCell};

use foldhash::{HashMap, HashMapExt};

use super::package;
use crate::error::Status;
use crate::error::{damaged, refused};
use crate::formats::TORCH_CHECKPOINT;
use crate::io::zip::{Entry, Zip};
use crate::pickle::Pickle;
use crate::pickle::plain;
use crate::pickle::tensor::Storage;
use crate::pickle::weights::{Stored, Weights};
use crate::text::Text;
use crate::{Model, Result, Source, limits};

/// A larger pickle holds arrays, which are stepped over, and so its CRC goes unchecked.
const LARGEST_READ_WHOLE: u64 = 4 << 20;
const MOST_CODE_KEPT: u64 = 32 << 20;
const MARKERS: [&str; 6] =
    ["data.pkl", "constants.pkl", "bytecode.pkl", "model.json", "archive_format", package::MARKER];
const STORAGE_FOLDERS: [&str; 4] = ["data/", "constants/", "bytecode/", "tensors/"];

pub struct Archive<'a> {
    pub zip: &'a Zip,
    /// With its slash.
    pub top_folder: &'a str,
    /// A member outside the top folder.
    pub stray: Option<&'a str>,
    by_name: HashMap<&'a str, &'a Entry>,
    members: Vec<(&'a str, &'a Entry)>,
    bytes_read: Cell<u64>,
    /// The source files that were expanded. Each is read for its calls, its methods and its waste.
    code: RefCell<HashMap<&'a str, Source>>,
}

/// The pickles that hold a model's content, by member. Debug records are not kept.
pub struct Pickles<'a>(pub Vec<(&'a str, Pickle)>);

impl Pickles<'_> {
    pub fn get(&self, name: &str) -> Option<&Pickle> {
        self.0.iter().rfind(|(member, _)| *member == name).map(|(_, pickle)| pickle)
    }

    pub fn require(&self, name: &str) -> Result<&Pickle> {
        self.get(name).ok_or_else(|| missing(name))
    }
}

impl<'a> Archive<'a> {
    /// A zip that is `expected` to be a model is taken on less evidence, so that its faults can be named.
    pub fn find(zip: &'a Zip, expected: bool) -> Option<Self> {
        let top_folder_of = |entry: &'a Entry| entry.name.find('/').map_or("", |slash| &entry.name[..=slash]);
        let is_marker = |entry: &&'a Entry| {
            MARKERS.contains(&entry.name.as_str()) || MARKERS.contains(&&entry.name[top_folder_of(entry).len()..])
        };
        let marker = zip.entries().iter().find(is_marker)?;
        let top_folder = if MARKERS.contains(&marker.name.as_str()) { "" } else { top_folder_of(marker) };
        let mut archive = Self {
            zip,
            top_folder,
            stray: None,
            by_name: HashMap::with_capacity(zip.entries().len()),
            members: Vec::new(),
            bytes_read: Cell::new(0),
            code: RefCell::default(),
        };
        for entry in zip.entries() {
            match entry.name.strip_prefix(top_folder) {
                Some(name) => {
                    archive.by_name.insert(name, entry);
                    if !is_storage(name) && !entry.is_folder() {
                        archive.members.push((name, entry));
                    }
                }
                None if archive.stray.is_none() && !entry.is_folder() => archive.stray = Some(&entry.name),
                None => {}
            }
        }
        let versioned = archive.has("version") || archive.has(".data/version") || archive.has("archive_version");
        let first_is_inside = zip.entries()[0].name.starts_with(top_folder);
        let has_data = archive.has("data.pkl") || archive.has(package::MARKER);
        ((versioned && first_is_inside) || (expected && has_data)).then_some(archive)
    }

    pub fn has(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    pub fn entry(&self, name: &str) -> Result<&'a Entry> {
        self.by_name.get(name).copied().ok_or_else(|| missing(name))
    }

    /// The files below the top folder that are no storages, in the zip's order.
    pub fn members(&self) -> impl Iterator<Item = (&'a str, &'a Entry)> {
        self.members.iter().copied()
    }

    /// A whole member, checked against its CRC.
    pub fn read(&self, name: &str) -> Result<Source> {
        let entry = self.entry(name)?;
        if let Some(code) = self.code.borrow().get(entry.name.as_str()) {
            return Ok(code.clone());
        }
        let read = || {
            let content = self.load(entry)?;
            entry.verify(&content.read_all()?)?;
            if name.starts_with("code/") && self.bytes_read.get() <= MOST_CODE_KEPT {
                self.code.borrow_mut().insert(&entry.name, content.clone());
            }
            Ok(content)
        };
        read().map_err(|error: crate::Error| error.within(name))
    }

    pub fn version(&self) -> Result<Text> {
        let record = self.read(if self.has(".data/version") { ".data/version" } else { "version" })?;
        let number = str::from_utf8(&record.peek(0, 32)?).ok().and_then(|text| text.trim().parse::<u32>().ok());
        Ok(number.ok_or_else(|| damaged!("the version record holds no number"))?.to_string().into())
    }

    /// The record says `big` or `little`, so its size is enough.
    pub fn is_big_endian(&self) -> bool {
        self.by_name.get("byteorder").is_some_and(|entry| entry.size == 3)
    }

    pub fn list_members(&self, model: &mut Model) {
        for (name, entry) in self.members() {
            model.members.push(entry.member(name));
            if let Some(extra) = name.strip_prefix("extra/") {
                model.note("extra_file", extra);
            }
        }
        if self.is_big_endian() {
            model.note("byteorder", "big");
        }
    }

    pub fn is_pickle(&self, name: &str, entry: &Entry) -> bool {
        if name.starts_with("extra/") {
            return false;
        }
        let starts_as_pickle =
            || self.zip.open(entry).is_ok_and(|it| it.peek(0, 2).is_ok_and(|head| plain::starts_with_protocol(&head)));
        // A package's author names its pickles.
        name.ends_with(".pkl")
            || name.ends_with(".debug_pkl")
            || (!name.ends_with(".py") && self.has(package::MARKER) && starts_as_pickle())
    }

    /// Report every pickle, even after one has failed, so that no import goes unlisted.
    pub fn read_pickles(&self, model: &mut Model) -> Result<Pickles<'a>> {
        let (mut kept, mut fault, mut debug_format) = (Vec::new(), None, None);
        for (name, entry) in self.members().filter(|(name, entry)| self.is_pickle(name, entry)) {
            let read = self.read_pickle(name, entry, model);
            match read.map_err(|error| error.within(name)) {
                Ok(pickle) if name.ends_with(".debug_pkl") => {
                    debug_format = debug_format.max(Some(has_string_table(&pickle)))
                }
                Ok(pickle) => kept.push((name, pickle)),
                Err(error) if error.status() == Status::Damaged => fault = fault.or(Some(error)),
                Err(error) => return Err(error),
            }
        }
        if let Some(string_table) = debug_format {
            model.note("debug_format", if string_table { "string_table" } else { "tuples" });
        }
        fault.map_or(Ok(Pickles(kept)), Err)
    }

    fn read_pickle(&self, name: &str, entry: &Entry, model: &mut Model) -> Result<Pickle> {
        let whole = entry.size <= LARGEST_READ_WHOLE;
        let content = if whole { self.load(entry)? } else { self.zip.open(entry)? };
        let pickle = Pickle::read(&content);
        pickle.report(Some(name), model);
        pickle.root()?;
        // The values of a pickle take several times its size, and they are kept.
        self.count_against_limit(pickle.opcodes as u64 * 16)?;
        if whole {
            entry.verify(&content.read_all()?)?;
        }
        Ok(pickle)
    }

    /// Where the storages of a pickle are.
    pub fn storage_folder(&self, pickle: &str) -> &'static str {
        match pickle {
            _ if self.has(package::MARKER) => ".data/",
            "constants.pkl" => "constants/",
            "bytecode.pkl" if self.has("bytecode/0") => "bytecode/",
            "bytecode.pkl" => "constants/",
            _ if self.first_storage().is_some_and(|name| name.starts_with("tensors/")) => "tensors/",
            _ => "data/",
        }
    }

    fn first_storage(&self) -> Option<&str> {
        let mut names = self.zip.entries().iter().filter_map(|entry| entry.name.strip_prefix(self.top_folder));
        names.find(|name| is_storage(name))
    }

    #[inline(always)]
    pub fn storage_entry(&self, folder: &str, storage: &Storage) -> Result<(Text, &'a Entry)> {
        let mut name = Text::new(folder);
        name.push_str(&storage.key);
        if folder == ".data/" && !name.ends_with(".storage") {
            name.push_str(".storage");
        }
        self.entry(&name).map(|entry| (name, entry))
    }

    pub fn weights<'p>(&self, member: &str, pickle: &'p Pickle, model: &mut Model) -> Result<Weights<'p>> {
        let folder = self.storage_folder(member);
        let is_checkpoint = model.format.as_deref() == Some(TORCH_CHECKPOINT.name);
        let (crc32, is_written) = (self.entry(member)?.crc32, Cell::new(None));
        let mut weights = Weights::new(pickle, crc32, model, |storage| {
            let (name, entry) = self.storage_entry(folder, storage)?;
            // Only torch.load refuses a record that is too long.
            let fits = entry.size == storage.size_bytes() || (entry.size > storage.size_bytes() && !is_checkpoint);
            if !fits && storage.device != "meta" {
                return Err(damaged!("{name} has {} bytes, and {member} expects {}", entry.size, storage.size_bytes()));
            }
            if entry.size > 0 {
                is_written.set(is_written.get().max(Some(entry.crc32 != 0)));
            }
            Ok(Stored { name, size: entry.size, crc32: entry.crc32 })
        })?;
        // `skip_data()` leaves room for each storage, and writes the CRCs of all other members.
        if crc32 != 0 && is_written.get() == Some(false) {
            model.note("absent_weights", "skip_data");
        }
        weights.member = Some((member.into(), self.is_big_endian()));
        Ok(weights)
    }

    fn load(&self, entry: &Entry) -> Result<Source> {
        self.count_against_limit(entry.size)?;
        let content = self.zip.open(entry)?;
        if content.in_memory().is_some() { Ok(content) } else { Ok(content.read_all()?.into_owned().into()) }
    }

    fn count_against_limit(&self, bytes: u64) -> Result<()> {
        self.bytes_read.set(self.bytes_read.get().saturating_add(bytes));
        if self.bytes_read.get() > limits::MODEL_TEXT_BYTES {
            return Err(refused!(
                "the model's pickles and code expand to more than {} GiB",
                limits::MODEL_TEXT_BYTES >> 30
            ));
        }
        Ok(())
    }
}

fn is_storage(name: &str) -> bool {
    STORAGE_FOLDERS.iter().any(|folder| name.starts_with(folder)) && !name.ends_with(".pkl")
        || name.ends_with(".storage")
}

/// The debug records of torch 1.12 and later, which the lite loaders of 1.9 to 1.11 refuse.
fn has_string_table(debug: &Pickle) -> bool {
    let first = debug.root().ok().and_then(|root| debug.items(root).first().copied());
    first.is_some_and(|first| debug.text(first) == b"FORMAT_WITH_STRING_TABLE")
}

fn missing(name: &str) -> crate::Error {
    damaged!("the zip has no member {name}")
}
