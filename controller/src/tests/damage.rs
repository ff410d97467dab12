//! A controller that is started on a spoilt store either has all of it, or refuses and changes nothing.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use skerry_config::Settings;
use skerry_proto::dial::RunDir;
use skerry_proto::store::v1::Meta;
use tempfile::TempDir;

use crate::Controller;
use crate::records::{keys, read_meta, stage_meta};
use crate::store::{StateFolder, Store, TieredStore, Writes};

type Files = BTreeMap<PathBuf, Vec<u8>>;
type Damage = fn(&mut Vec<u8>, usize);

const DAMAGE: [(&str, Damage); 4] = [
    ("a flipped bit", |bytes, at| bytes[at] ^= 4),
    ("a zeroed block", |bytes, at| {
        bytes[at & !4095..].iter_mut().take(4096).for_each(|it| *it = 0)
    }),
    ("garbage", |bytes, at| bytes[at..].iter_mut().take(300).for_each(|it| *it = 0x5a)),
    ("a cut", |bytes, at| bytes.truncate(at)),
];

fn open(location: &Path) -> TieredStore {
    TieredStore::open(StateFolder::claim(location.join("skerry")).unwrap(), keys::is_history)
        .unwrap()
}

fn files(location: &Path) -> Files {
    let paths = location.join("skerry").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let named = |path: PathBuf| (path.file_name().unwrap().into(), fs::read(path).unwrap());
    paths.filter(|path| !path.ends_with("blobs")).map(named).collect()
}

fn lay_out(files: &Files) -> TempDir {
    let location = TempDir::new().unwrap();
    let folder = location.path().join("skerry");
    fs::create_dir(&folder).unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(folder.join(name), bytes).unwrap());
    location
}

/// Those of the two tables that `used_store` fills.
fn records(location: &Path) -> Writes {
    let mut all = Writes::new();
    let mut keep = |key: &[u8], value: &[u8]| {
        all.insert(key.into(), Some(value.into()));
        Ok(())
    };
    open(location).copy(&mut keep).unwrap();
    all.retain(|key, _| b"CZ".contains(&key[0]));
    all
}

/// Its log has several segments, and its history has a file.
fn used_store(format: Option<u32>) -> Files {
    let location = TempDir::new().unwrap();
    let store = open(location.path());
    let meta = read_meta(&store).unwrap();
    for round in 0..30_u8 {
        let of_history = (0..20).map(|key| (vec![b'C', round, key], Some(vec![key; 2000])));
        let live = (0..20).map(|key| (vec![b'Z', round, key], Some(vec![round; 500])));
        let mut writes = of_history.chain(live).collect();
        stage_meta(&mut writes, &Meta { format: format.unwrap_or(meta.format), ..meta });
        store.commit(writes).unwrap();
    }
    drop(store);
    files(location.path())
}

async fn start(location: &Path) -> Result<(), String> {
    let mut settings = Settings::default();
    (settings.controller.port, settings.controller.files.state_dir) = (0, Some(location.into()));
    let started = Controller::start(settings, &RunDir(location.join("run"))).await;
    started.map_err(|error| format!("{error:#}"))?.serve_until(async {}).await.unwrap();
    // Its tasks hold the folder until they have been dropped.
    super::harness::eventually(async || StateFolder::claim(location.join("skerry")).ok()).await;
    Ok(())
}

#[tokio::test]
async fn damage_is_harmless_or_refused_with_every_byte_left_as_it_was() {
    let sound = used_store(None);
    let (expected, mut seed) = (records(lay_out(&sound).path()), 7_u64);
    let named = |name: &&PathBuf| !["lock", "commits"].iter().any(|it| name.ends_with(it));
    for name in sound.keys().filter(named) {
        let (tries, mut refusals) = (if sound[name].len() > 1000 { 3 } else { 1 }, 0);
        for (kind, damage) in (0..tries).flat_map(|_| DAMAGE) {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let (mut spoilt, at) = (sound.clone(), (seed >> 33) as usize % sound[name].len());
            damage(spoilt.get_mut(name).unwrap(), at);
            let location = lay_out(&spoilt);
            let case = format!("{kind} at {at} in {}", name.display());
            match start(location.path()).await {
                Ok(()) => assert!(records(location.path()) == expected, "{case} went unnoticed"),
                Err(message) => {
                    assert!(message.contains("the store is damaged"), "{case}: {message}");
                    assert!(files(location.path()) == spoilt, "{case}: the store has changed");
                    refusals += 1;
                }
            }
        }
        assert!(refusals > 0, "{}", name.display());
    }
}

#[tokio::test]
async fn a_store_of_a_newer_format_is_refused_and_left_as_it_was() {
    let newer = used_store(Some(2));
    let location = lay_out(&newer);
    let message = start(location.path()).await.unwrap_err();
    assert!(message.contains("format 2, which only a later release"), "{message}");
    assert!(files(location.path()) == newer);
}
