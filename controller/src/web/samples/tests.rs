use super::*;

const HOUR: Span = SPANS[0];
const DAY: Span = SPANS[1];

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_seconds(86_400 * 20_000 + seconds)
}

/// Each slot's place and mean.
fn shown(samples: &Samples, span: Span, seconds: i64) -> Vec<(usize, f64)> {
    let slots = samples.series(span, at(seconds)).slots.into_iter().enumerate();
    slots.filter_map(|(place, slot)| Some((place, slot?.mean(Figure::Pending)))).collect()
}

#[test]
fn readings_are_averaged_and_gaps_stay_gaps() {
    let mut samples = Samples::in_memory();
    samples.add(at(0), &Reading([2; FIGURES]));
    samples.add(at(30), &Reading([5; FIGURES]));
    assert_eq!(shown(&samples, HOUR, 30), [(356, 2.0), (359, 5.0)]);
    assert_eq!(shown(&samples, DAY, 30), [(359, 3.5)]);
    assert_eq!(samples.series(HOUR, at(30)).time_of(356), at(0));
    let trimmed = samples.series(HOUR, at(30)).trimmed();
    assert_eq!((trimmed.slots.len(), trimmed.time_of(32)), (36, at(0)));

    samples.add(at(3600), &Reading([9; FIGURES]));
    assert_eq!(shown(&samples, HOUR, 3600), [(2, 5.0), (359, 9.0)]);
    assert_eq!(shown(&samples, HOUR, 7300), []);
}

#[test]
fn they_outlast_a_restart_and_damage_costs_only_its_slots() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(FILE_NAME);
    let mut samples = Samples::open(&path).unwrap();
    (0..3).for_each(|step| samples.add(at(step * 10), &Reading([4; FIGURES])));
    assert_eq!(shown(&Samples::open(&path).unwrap(), HOUR, 20).len(), 3);

    let mut bytes = std::fs::read(&path).unwrap();
    bytes[20] ^= 1;
    std::fs::write(&path, &bytes[..3 * SLOT_BYTES - 1]).unwrap();
    assert_eq!(shown(&Samples::open(&path).unwrap(), HOUR, 20), [(358, 4.0)]);
}
