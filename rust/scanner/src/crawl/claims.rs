//! Which files are companions, and of which model.

use std::thread::available_parallelism;

use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::ledger::{Evidence, Record};
use super::moves::sample;
use super::snapshots::Snapshots;
use super::{is_local_file, split};
use crate::io::in_flight::{Latency, MEMORY_PER_THREAD, Threads, most_threads};

pub(super) struct Claims {
    /// A companion's model. Of several, the first by name.
    pub owners: HashMap<String, String>,
    /// For each model, a hash of its companions' names, sizes and times, and [`Evidence::companions`].
    pub companions: HashMap<String, (u64, Option<u64>)>,
}

impl Claims {
    pub fn of(records: &mut [Record]) -> Self {
        let mut claimants: HashMap<String, Vec<String>> = HashMap::default();
        for model in records.iter().flat_map(Record::with_inner) {
            for name in model.links.iter().flat_map(|links| &links.claims) {
                claimants.entry([split(&model.path).0, name].concat()).or_default().push(model.path.clone());
            }
        }
        // Only now is it known which files hold a model's weights.
        let holds_weights = |record: &Record| record.model.is_some() || claimants.contains_key(&record.path);
        let unsampled = |record: &&mut Record| record.row == 0 && record.evidence.is_none() && holds_weights(record);
        let (latency, jobs) = (Latency::default(), available_parallelism().map_or(1, usize::from));
        let threads = Threads { latency: &latency, jobs, least: jobs, most: most_threads(MEMORY_PER_THREAD) };
        threads.run(records.iter_mut().filter(unsampled).collect(), |record| {
            record.evidence = Some(Evidence { sample: sample(&record.path, &latency), ..Evidence::default() }.into());
            Vec::new()
        });
        let all = || records.iter().flat_map(Record::with_inner);
        let owners_of_others: HashSet<&str> = claimants.values().flatten().map(String::as_str).collect();
        let mut claims = Self { owners: HashMap::default(), companions: HashMap::default() };
        for companion in all().filter(|record| !owners_of_others.contains(record.path.as_str())) {
            let Some(models) = claimants.get(&companion.path) else { continue };
            let (size, modified, content) = companion.written().unwrap_or_default();
            let hash = xxh3_64_with_seed(companion.path.as_bytes(), size.rotate_left(32) ^ (modified ^ content) as u64);
            let content = content_hash(companion);
            for model in models {
                let (names, contents) = claims.companions.entry(model.clone()).or_insert((0, Some(0)));
                (*names, *contents) = (*names ^ hash, contents.zip(content).map(|(sum, one)| sum.wrapping_add(one)));
            }
            claims.owners.extend(models.iter().min().map(|owner| (companion.path.clone(), owner.clone())));
        }
        claims.adopt_blobs(records);
        claims
    }

    /// A blob of a Hugging Face cache belongs to the model that its name in a snapshot is, or belongs to.
    fn adopt_blobs(&mut self, records: &[Record]) {
        let of_models =
            records.iter().filter(|record| record.model.is_some() || self.owners.contains_key(&record.path));
        let snapshots = Snapshots::new(of_models.map(|record| (record.path.as_str(), record.stamp)));
        for blob in records {
            if let Some(name) = snapshots.name_of(&blob.path, blob.stamp) {
                let owner = self.owners.get(name).map_or(name, String::as_str).to_owned();
                self.owners.insert(blob.path.clone(), owner);
            }
        }
    }
}

/// The same under any name. None for a local file that has no sample.
fn content_hash(companion: &Record) -> Option<u64> {
    let (size, mark) = companion.identity()?;
    let sample = if is_local_file(&companion.path) { companion.evidence.as_ref()?.sample? } else { 0 };
    Some(xxh3_64_with_seed([size, mark as u64].map(u64::to_le_bytes).as_flattened(), sample))
}
