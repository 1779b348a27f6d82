//! The closed forms that cut a task, against counting item by item.

use proptest::{
    array::uniform3,
    prelude::*,
    test_runner::{Config, RngSeed},
};
use tabswarm_protocol::{
    Binding, Grid, MatmulTask, Needs, Role, ShaderTask, Share, Source, Task, Work, limits::MAX_PIECE_WINDOW_BYTES,
};

fn task(work: Work) -> Task {
    Task { work, arrays: Vec::new(), needs: Needs::default() }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_range_of_workgroups_counts_and_covers_its_items(items in uniform3(1..9u32), size in uniform3(1..4u32), a: u64, b: u64) {
        let grid = Grid { items, workgroup_size: size };
        let start = a % grid.workgroup_count();
        let range = start..start + 1 + b % (grid.workgroup_count() - start);
        let [across, down, _] = grid.workgroups();
        let inside: Vec<u64> = (0..items.iter().product::<u32>())
            .filter(|item| {
                let [x, y, z] = [item % items[0], item / items[0] % items[1], item / (items[0] * items[1])];
                range.contains(&u64::from(x / size[0] + across * (y / size[1] + down * (z / size[2]))))
            })
            .map(u64::from)
            .collect();
        prop_assert_eq!(grid.items_in(range.clone()), inside.len() as u64);
        prop_assert_eq!(grid.item_span(range), inside[0]..inside[inside.len() - 1] + 1);
    }

    #[test]
    fn the_pieces_of_a_product_tile_it(m in 1..3000u32, k in 1..400_000u32, n in 1..40_000u32, wanted in 1..50u64) {
        let matmul = MatmulTask { m, k, n, is_f16: false };
        let task = task(Work::Matmul(matmul));
        let (mut next, mut items) = (0, 0);
        while next < task.units() {
            let piece = task.fit(next..task.units().min(next + wanted));
            let spans = task.part_spans(piece.clone());
            prop_assert!(spans.iter().all(|span| (1..=64 << 20).contains(&(span.end - span.start))));
            items += task.items_in(piece.clone());
            next = piece.end;
        }
        prop_assert_eq!(items, u64::from(m) * u64::from(n));
    }
}

#[test]
fn a_piece_of_a_split_input_is_as_long_as_its_part_allows() {
    let grid = Grid { items: [1 << 27, 1, 1], workgroup_size: [64, 1, 1] };
    let input =
        Binding { name: "x".into(), role: Role::Input(Source::Split { share: Share::Item(4), len_bytes: 4 << 27 }) };
    let shader = ShaderTask {
        wgsl: String::new(),
        entry: "main".into(),
        constants: vec![],
        grid,
        bindings: vec![input],
        watched: vec![],
        folded: vec![],
        counts_items: true,
        is_one_piece: false,
        staying: Vec::new(),
    };
    let task = task(Work::Shader(shader));
    assert_eq!(task.fit(5..task.units()), 5..5 + MAX_PIECE_WINDOW_BYTES / 256);
}

#[test]
fn a_grid_holds_up_to_2_to_the_53_items() {
    let grid = |items| Grid { items, workgroup_size: [1; 3] };
    assert!(grid([1 << 31, 1 << 22, 1]).is_valid());
    assert!(![[1 << 31, 1 << 22, 2], [u32::MAX; 3], [1, 0, 1]].map(grid).iter().any(Grid::is_valid));
}
