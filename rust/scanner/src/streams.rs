//! The pickles of any file, by name, for those who want their values rather than the facts.

use std::sync::Arc;

use crate::detect::magic::{HEAD_BYTES, Kind, recognize};
use crate::io::zip::Zip;
use crate::pickle::legacy::{self, Legacy};
use crate::pickle::plain;
use crate::pickle::tensor::Storage;
use crate::pickle::{Pickle, Value};
use crate::rows::model::Status;
use crate::text::Text;
use crate::torch::archive::Archive;
use crate::torch::tar;
use crate::{Error, Found, Model, Result, Source, limits, scan};

/// Where the bytes of each storage are, by its key.
type Storages = foldhash::HashMap<Text, Source>;

pub struct Stream {
    pub pickle: Pickle,
    pub big_endian: bool,
    storages: Storages,
}

impl Stream {
    /// A tensor's storage, and its bytes if the file holds them.
    pub fn storage(&self, value: Value) -> Option<(Storage, Option<Source>)> {
        let Some(id) = self.pickle.persistent_id(value) else {
            let (storage, bytes) = Legacy::embedded_in(&self.pickle, value)?.storages().ok()?.pop()?;
            return Some((storage, Some(bytes)));
        };
        let storage = self.pickle.storage(id)?;
        let bytes = self.storages.get(&storage.key).cloned();
        Some((storage, bytes))
    }

    fn alone(pickle: Pickle) -> Self {
        Self { pickle, big_endian: false, storages: Storages::default() }
    }
}

pub struct Streams {
    /// Of the members that hold pickles. Any other member of a zip can be read as one too.
    pub names: Vec<String>,
    /// The one that holds what was saved.
    pub main: Option<String>,
    content: Content,
}

enum Content {
    Zip(Arc<Zip>),
    Pickles(Vec<Arc<Stream>>),
}

/// The verdict of the scan, which `inspect` gives too. A file that is too large to index can still be shown.
/// The pickles of a plain file come with it, so that they are not parsed again.
pub fn check(source: &Source, name: &str) -> Result<Option<Streams>> {
    let (fault, streams) = match recognize(source, &source.peek(0, HEAD_BYTES)?, name) {
        Kind::Pickle(first) => {
            (plain::read(source, &first, name, &mut Model::default()).err(), Some(Streams::of_plain(source, *first)))
        }
        _ => match scan(source, name)? {
            Found::Model(Model { error: Some(error), error_kind, .. }) => {
                (Some(Error::of_kind(&error_kind.unwrap_or_default(), error)), None)
            }
            _ => (None, None),
        },
    };
    fault.filter(|error| matches!(error.status(), Status::Damaged | Status::Unreadable)).map_or(Ok(streams), Err)
}

impl Streams {
    /// It takes what can be read of a damaged file too: [`check`] says whether it is one.
    pub fn open(source: &Source) -> Result<Self> {
        let head = source.peek(0, HEAD_BYTES)?;
        let (streams, main): (Vec<(String, Stream)>, _) = match recognize(source, &head, "any.pkl") {
            Kind::Zip => return Ok(Self::of_zip(Zip::new(source)?)),
            Kind::Compressed(codec) => return Self::open(&codec.expand(source)?.content),
            Kind::Legacy => {
                let file = Legacy::new(source);
                let storages: Storages = file
                    .storages()
                    .unwrap_or_default()
                    .into_iter()
                    .map(|(storage, bytes)| (storage.key, bytes))
                    .collect();
                let streams = file
                    .pickles
                    .into_iter()
                    .map(|pickle| Stream { storages: storages.clone(), ..Stream::alone(pickle) });
                (legacy::STREAMS.into_iter().map(String::from).zip(streams).collect(), "data".into())
            }
            Kind::LegacyTar => {
                let members = tar::members(source)?;
                let stream = |name: &str| (name.into(), Stream::alone(Pickle::read(&members[name])));
                (vec![stream("sys_info"), stream("pickle")], "pickle".into())
            }
            Kind::Pickle(first) => return Ok(Self::of_plain(source, *first)),
            _ => (Vec::new(), String::new()),
        };
        Ok(Self::of_streams(streams, &main))
    }

    fn of_plain(source: &Source, first: Pickle) -> Self {
        let following: Vec<_> = plain::following(source, &first).take(limits::PICKLE_STREAMS).collect();
        let streams = std::iter::once(first).chain(following).map(Stream::alone);
        Self::of_streams((0..).map(plain::stream_name).zip(streams).collect(), &plain::stream_name(0))
    }

    fn of_streams(streams: Vec<(String, Stream)>, main: &str) -> Self {
        let (names, streams): (Vec<_>, _) = streams.into_iter().map(|(name, stream)| (name, Arc::new(stream))).unzip();
        // A file that breaks off before its main pickle is explained by the one that broke.
        let main = names.iter().find(|name| **name == main).or(names.last()).cloned();
        Self { names, main, content: Content::Pickles(streams) }
    }

    fn of_zip(zip: Zip) -> Self {
        let archive = Archive::find(&zip, true);
        let names = match &archive {
            Some(archive) => archive
                .members()
                .filter(|(name, entry)| archive.is_pickle(name, entry))
                .map(|(_, entry)| entry.name.to_string())
                .collect(),
            None => {
                zip.entries().iter().map(|entry| entry.name.to_string()).filter(|name| name.ends_with(".pkl")).collect()
            }
        };
        let main = archive.and_then(|archive| Some(archive.entry("data.pkl").ok()?.name.to_string()));
        Self { names, main, content: Content::Zip(zip.into()) }
    }

    /// All the names that [`Self::read`] takes.
    pub fn members(&self) -> Vec<String> {
        match &self.content {
            Content::Zip(zip) => {
                zip.entries().iter().filter(|entry| !entry.is_folder()).map(|entry| entry.name.to_string()).collect()
            }
            Content::Pickles(_) => self.names.clone(),
        }
    }

    pub fn read(&self, name: &str) -> Result<Option<Arc<Stream>>> {
        match &self.content {
            Content::Pickles(streams) => {
                Ok(self.names.iter().position(|known| known == name).map(|at| streams[at].clone()))
            }
            Content::Zip(zip) => {
                let Some(entry) = zip.entries().iter().rfind(|entry| entry.name == name) else { return Ok(None) };
                Ok(Some(Arc::new(with_storages(zip, name, Pickle::read(&zip.open(entry)?)))))
            }
        }
    }
}

fn with_storages(zip: &Arc<Zip>, name: &str, pickle: Pickle) -> Stream {
    let Some(archive) = Archive::find(zip, true) else { return Stream::alone(pickle) };
    let folder = archive.storage_folder(name.strip_prefix(archive.top_folder).unwrap_or(name));
    let located = |storage: Storage| {
        let (zip, entry) = (zip.clone(), archive.storage_entry(folder, &storage).ok()?.1.clone());
        Some((storage.key, Source::deferred(entry.size, move || zip.open(&entry))))
    };
    let storages = pickle.persistent_ids().iter().filter_map(|&id| located(pickle.storage(id)?)).collect();
    Stream { pickle, big_endian: archive.is_big_endian(), storages }
}
