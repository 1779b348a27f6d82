use bytes::Bytes;
use proptest::{collection::vec, prelude::*};
use tabswarm_data::{ArrayData, ChunkStore};
use tabswarm_protocol::{ArrayRef, ChunkRef, limits::CHUNK_BYTES};

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_slice_resolves_to_its_bytes(chunks in vec(vec(any::<u8>(), 1..20), 0..8), start in 0..100usize, len in 0..100usize) {
        let mut store = ChunkStore::default();
        let whole = ArrayRef::whole(chunks.iter().map(|chunk| ChunkRef::of(chunk)).collect());
        for (chunk, bytes) in whole.chunks.iter().zip(&chunks) {
            store.insert(chunk.hash, bytes.clone().into());
        }
        let slice = whole.slice(start as u64..(start + len) as u64);
        let expected: Vec<u8> = chunks.concat().into_iter().skip(start).take(len).collect();
        prop_assert!(whole.is_well_formed() && slice.is_well_formed());
        prop_assert_eq!(store.resolve(&slice).unwrap().joined(), expected);
    }

    #[test]
    fn rows_do_not_depend_on_the_segments(segments in vec(vec(any::<u8>(), 0..20), 0..8), row_bytes in 1..30usize) {
        let whole = segments.concat();
        let array = ArrayData { segments: segments.into_iter().map(Bytes::from).collect(), ..ArrayData::new(Bytes::new()) };
        prop_assert_eq!(array.rows(row_bytes).collect::<Vec<_>>(), whole.chunks(row_bytes).collect::<Vec<_>>());
    }
}

#[test]
fn a_slice_of_a_named_array_resolves_to_one_segment() {
    let bytes: Bytes = (0..3 * CHUNK_BYTES + 5).map(|at| (at % 251) as u8).collect();
    let (mut store, whole) = (ChunkStore::default(), ArrayRef::named(7, 0, bytes.len()));
    for (index, chunk) in whole.chunks.iter().enumerate() {
        store.insert(chunk.hash, bytes.slice(index * CHUNK_BYTES..));
    }
    for span in [0..bytes.len(), 3..9, CHUNK_BYTES + 1..3 * CHUNK_BYTES + 2] {
        let found = store.resolve(&whole.slice(span.start as u64..span.end as u64)).unwrap();
        assert!(found.segments == [bytes.slice(span)]);
    }
    assert!(store.resolve(&ArrayRef { skip_bytes: 1, ..whole }).is_none());
}

#[test]
fn a_chunk_stays_until_its_last_holder_lets_go() {
    let (mut store, chunk) = (ChunkStore::default(), ChunkRef::of(b"abc"));
    store.insert(chunk.hash, Bytes::from_static(b"abc"));
    store.insert(chunk.hash, Bytes::from_static(b"abc"));
    store.release(&chunk.hash);
    assert!(store.get(&chunk.hash).is_some());
    store.release(&chunk.hash);
    assert!(store.get(&chunk.hash).is_none());
}

#[test]
fn an_array_that_misstates_a_length_does_not_resolve() {
    let (mut store, chunk) = (ChunkStore::default(), ChunkRef::of(b"abc"));
    store.insert(chunk.hash, Bytes::from_static(b"abc"));
    assert!(store.resolve(&ArrayRef::whole(vec![ChunkRef { len_bytes: 4, ..chunk }])).is_none());
    assert!(store.resolve(&ArrayRef { chunks: vec![chunk], skip_bytes: 2, len_bytes: 2 }).is_none());
    assert!(store.resolve(&ArrayRef { chunks: vec![chunk], skip_bytes: 9, len_bytes: 0 }).is_none());
}
