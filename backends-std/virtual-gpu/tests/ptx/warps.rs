use crate::{check_threads, run_grid};

#[test]
fn shuffles_stay_within_their_segments() {
    let check = |shuffle: &str, expected: fn(u32) -> u32| check_threads("", shuffle, 32, expected);
    check("shfl.sync.idx.b32 %r0, %t, 35, 31, -1;", |_| 3);
    check("shfl.sync.idx.b32 %r0, %t, 9, 0x181f, -1;", |t| t / 8 * 8 + 1);
    check("shfl.sync.down.b32 %r0, %t, 3, 0x101f, -1;", |t| if t % 16 < 13 { t + 3 } else { t });
    check("shfl.sync.up.b32 %r0, %t, 3, 0x1000, -1;", |t| if t % 16 >= 3 { t - 3 } else { t });
    check("shfl.sync.bfly.b32 %r0, %t, 5, 31, -1;", |t| t ^ 5);
    check("shfl.sync.up.b32 %r1|%p0, %t, 2, 0, -1; selp.b32 %r0, 1, 0, %p0;", |t| (t >= 2).into());
}

#[test]
fn votes_count_the_living_members() {
    let vote = |rest: &str| format!("setp.lt.u32 %p1, %t, 12; {rest}");
    let flag = |mode: &str, mask: &str| {
        vote(&format!("vote.sync.{mode}.pred %p0, %p1, {mask}; selp.b32 %r0, 1, 0, %p0;"))
    };
    check_threads("", &vote("vote.sync.ballot.b32 %r0, !%p1, -1;"), 20, |_| 0xff000);
    check_threads("", &flag("all", "-1"), 12, |_| 1);
    check_threads("", &flag("uni", "-1"), 64, |t| (t >= 32).into());
    let by_halves = "setp.lt.u32 %p2, %t, 16; selp.b32 %r2, 0xffff, 0xffff0000, %p2;";
    check_threads("", &(by_halves.to_owned() + &flag("any", "%r2")), 32, |t| (t < 16).into());
    check_threads("", "and.b32 %r1, %t, 3; match.any.sync.b32 %r0, %r1, -1;", 32, |t| {
        0x1111_1111 << (t % 4)
    });
    check_threads("", "match.all.sync.b64 %r0, %all, -1;", 8, |_| 0xff);
    check_threads("", "redux.sync.add.u32 %r0, %t, -1;", 32, |_| 496);
    check_threads("", "neg.s32 %r1, %t; redux.sync.min.s32 %r0, %r1, -1;", 32, |_| -31i32 as u32);
}

#[test]
fn members_meet_at_different_copies_of_a_shuffle() {
    let body = "and.b32 %r1, %t, 1; setp.eq.u32 %p0, %r1, 0; @%p0 bra even;
        add.u32 %r2, %t, 100; shfl.sync.bfly.b32 %r0, %r2, 1, 31, -1; bra done;
        even: shfl.sync.bfly.b32 %r0, %t, 1, 31, -1; done:";
    check_threads("", body, 32, |t| if t % 2 == 0 { t + 101 } else { t - 1 });
}

/// The exit is laid out before the loop, as LLVM often does.
#[test]
fn lanes_converge_after_a_loop() {
    let body = "mov.b32 %r1, 0; bra again;
        after: activemask.b32 %r0; bra done;
        again: add.u32 %r1, %r1, 1; setp.gt.u32 %p0, %r1, %t; @%p0 bra after; bra again;
        done:";
    check_threads("", body, 32, |_| u32::MAX);
}

/// Polling ends a turn every few rounds, at the first jump back that follows.
#[test]
fn lanes_converge_after_a_loop_in_which_a_turn_ends() {
    let body = "mov.b32 %r0, -1; mov.b32 %r2, 0;
        round: nanosleep.u32 1; mov.b32 %r1, 0;
        again: add.u32 %r1, %r1, 1; setp.le.u32 %p0, %r1, %t; @%p0 bra again;
        activemask.b32 %r1; and.b32 %r0, %r0, %r1;
        add.u32 %r2, %r2, 1; setp.lt.u32 %p0, %r2, 100; @%p0 bra round;";
    check_threads("", body, 32, |_| u32::MAX);
}

/// Lane 5 loops for many turns, as in the `strlen` of a long string that is sent to the host. In the
/// second case lane 0 polls meanwhile, for what lane 5 stores last.
#[test]
fn lanes_converge_after_a_long_loop_that_waits_for_nothing() {
    let work = "mov.b32 %r1, 0; setp.eq.u32 %p0, %t, 5; selp.b32 %r2, 50000, 3, %p0;
        again: add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, %r2; @%p0 bra again;
        activemask.b32 %r0;";
    check_threads("", &format!("nanosleep.u32 1; {work}"), 32, |_| u32::MAX);
    let body = format!(
        "mov.b32 %r0, 0; setp.ne.u32 %p0, %t, 0; @%p0 bra work;
        wait: ld.volatile.global.u32 %r1, [count]; setp.eq.u32 %p0, %r1, 0; @%p0 bra wait; bra done;
        work: {work} st.global.u32 [count], 1; done:"
    );
    check_threads(COUNTER, &body, 32, |t| if t == 0 { 0 } else { !1 });
}

/// Lane 0 counts its tries until lane 1, which is behind it, has set a flag. A plain load looks like
/// work, so only that takes many.
#[test]
fn a_lane_may_wait_for_another_of_its_warp() {
    for (look, is_prompt) in [
        ("ld.volatile.shared.u32 %r1, [flag];", true),
        ("fence.sc.cta; ld.shared.u32 %r1, [flag];", true),
        ("atom.shared.xor.b32 %r1, [flag], 2; and.b32 %r1, %r1, 1;", true),
        ("ld.shared.u32 %r1, [flag];", false),
    ] {
        let body = format!(
            "st.shared.u32 [flag], 0; setp.ne.u32 %p0, %t, 0; @%p0 bra set;
            wait: add.u64 %rd0, %rd0, 1; {look} setp.eq.u32 %p0, %r1, 0; @%p0 bra wait;
            set: st.shared.u32 [flag], 1;"
        );
        let tries = run_grid(".shared .u32 flag;", &body, 1, 2)[0];
        assert_eq!(tries < 100_000, is_prompt, "{look} took {tries} tries");
    }
}

#[test]
fn a_table_sends_each_lane_its_own_way() {
    let body = "rem.u32 %r1, %t, 3; table: .branchtargets a, b, a; brx.idx %r1, table;
        a: mov.b32 %r0, 10; bra done; b: mov.b32 %r0, 20; done:";
    check_threads("", body, 32, |t| if t % 3 == 1 { 20 } else { 10 });
}

#[test]
fn barriers_order_warps_and_leave_out_those_that_ended() {
    let shared = ".shared .align 4 .b8 cells[384];";
    let body = "mov.b32 %r0, 0; setp.ge.u32 %p0, %t, 96; @%p0 bra done;
        mov.u32 %r1, cells; mad.lo.u32 %r2, %t, 4, %r1; st.shared.u32 [%r2], %t; bar.sync 3;
        mad.lo.s32 %r2, %t, -4, %r1; ld.shared.u32 %r0, [%r2+380]; done:";
    check_threads(shared, body, 130, |t| 95u32.saturating_sub(t));
}

#[test]
fn barriers_take_a_count_and_votes() {
    let vote = "setp.lt.u32 %p1, %t, 40;";
    check_threads("", &format!("{vote} bar.red.popc.u32 %r0, 0, %p1;"), 100, |_| 40);
    let all = "barrier.red.and.pred %p0, 1, %p1; selp.b32 %r0, 1, 0, %p0;";
    check_threads("", &format!("{vote} {all}"), 40, |_| 1);
    check_threads("", &format!("{vote} {all}"), 41, |_| 0);
    let body = "setp.lt.u32 %p0, %t, 64; @%p0 bra consume;
        st.shared.u32 [cell], 9; bar.arrive 5, 96; mov.b32 %r0, 0; bra done;
        consume: bar.sync 5, 96; ld.shared.u32 %r0, [cell]; done:";
    check_threads(".shared .u32 cell;", body, 96, |t| if t < 64 { 9 } else { 0 });
}

/// Lane 0 polls for long enough to let the others go ahead, and then meets lane 1 at a barrier of their own.
#[test]
fn a_collective_waits_for_lanes_that_are_at_another() {
    let body = "mov.b32 %r1, 0; setp.ge.u32 %p0, %t, 2; @%p0 bra all;
        setp.eq.u32 %p0, %t, 1; @%p0 bra pair;
        work: nanosleep.u32 1; add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, 20000; @%p0 bra work;
        pair: bar.warp.sync 3;
        all: shfl.sync.idx.b32 %r0, %r1, 0, 31, -1;";
    check_threads("", body, 32, |_| 20000);
}

#[test]
fn halves_of_a_warp_have_collectives_of_their_own() {
    let body = "mov.b32 %r1, %t; setp.lt.u32 %p0, %t, 16; selp.b32 %r2, 0xffff, 0xffff0000, %p0;
        setp.ne.u32 %p0, %t, 0; @%p0 bra meet;
        work: nanosleep.u32 1; add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, 20000; @%p0 bra work;
        meet: shfl.sync.idx.b32 %r0, %r1, 0, 0x101f, %r2;";
    check_threads("", body, 32, |t| if t < 16 { 20000 } else { 16 });
}

const COUNTER: &str = ".global .u32 lock; .global .u32 count;";

#[test]
fn the_holder_of_a_lock_gets_to_run() {
    let body = "spin: atom.cas.b32 %r1, [lock], 0, 1; setp.ne.u32 %p0, %r1, 0; @%p0 bra spin;
        ld.global.u32 %r2, [count]; add.u32 %r2, %r2, 1; st.global.u32 [count], %r2;
        atom.exch.b32 %r1, [lock], 0; cvt.u64.u32 %rd0, %r2;";
    let mut tickets = run_grid(COUNTER, body, 3, 70);
    tickets.sort();
    assert_eq!(tickets, (1..=210).collect::<Vec<_>>());
}

/// Each block works for long enough that other cores help, and early blocks work longest.
#[test]
fn blocks_draw_tickets_in_order() {
    let body =
        "sub.u32 %r1, 9600, %t; work: sub.s32 %r1, %r1, 8; setp.gt.s32 %p0, %r1, 0; @%p0 bra work;
        atom.add.u32 %r2, [count], 1; cvt.u64.u32 %rd0, %r2;";
    assert_eq!(run_grid(COUNTER, body, 300, 32), (0..9600).collect::<Vec<_>>());
}

#[test]
fn a_block_may_wait_for_later_ones() {
    let body = "atom.add.u32 %r1, [count], 1;
        wait: ld.volatile.global.u32 %r1, [count]; setp.lt.u32 %p0, %r1, 40; @%p0 bra wait;
        cvt.u64.u32 %rd0, %r1;";
    assert_eq!(run_grid(COUNTER, body, 20, 2), [40; 40]);
}

/// Block 0 waits in each of these ways for block 1, whose atomic store has to wait for its turn.
#[test]
fn every_kind_of_spin_lets_a_later_block_go_ahead() {
    let read = "ld.relaxed.gpu.global.u32 %r2, [count];";
    let with_barriers = format!(
        "setp.ne.u32 %p1, %t, 0; @%p1 bra meet; {read} st.shared.u32 [seen], %r2;
        meet: bar.sync 0; ld.shared.u32 %r2, [seen]; bar.sync 0;"
    );
    let changing = format!("atom.exch.b32 %r3, [lock], 1; {read} atom.exch.b32 %r3, [lock], 0;");
    let counting = format!("add.u32 %r3, %r3, 1; {}", read.repeat(16));
    for (look, threads) in [(with_barriers, 64), (changing, 1), (counting, 1)] {
        let body = format!(
            "mov.u32 %r1, %ctaid.x; setp.eq.u32 %p0, %r1, 0; @%p0 bra wait;
            atom.exch.b32 %r2, [count], 7; bra done;
            wait: {look} setp.eq.u32 %p0, %r2, 0; @%p0 bra wait; cvt.u64.u32 %rd0, %r2; done:"
        );
        let globals = format!("{COUNTER} .shared .u32 seen;");
        assert_eq!(run_grid(&globals, &body, 2, threads)[0], 7);
    }
}

/// Early blocks work longest.
#[test]
fn a_long_loop_with_atomic_reads_is_no_spin() {
    let body = "sub.u32 %r1, 4, %t; mul.lo.u32 %r1, %r1, 20000;
        work: ld.volatile.global.u32 %r2, [lock]; sub.s32 %r1, %r1, 1;
        setp.gt.s32 %p0, %r1, 0; @%p0 bra work;
        atom.add.u32 %r2, [count], 1; cvt.u64.u32 %rd0, %r2;";
    assert_eq!(run_grid(COUNTER, body, 4, 1), [0, 1, 2, 3]);
}

/// Its registers are the same each time round, as those of unoptimised code may be.
#[test]
fn a_loop_that_counts_in_memory_is_no_spin() {
    for space in ["local", "shared"] {
        let body = format!(
            ".{space} .u32 left; sub.u32 %r1, 4, %t; mul.lo.u32 %r1, %r1, 20000;
            st.{space}.u32 [left], %r1;
            work: ld.volatile.global.u32 %r2, [lock];
            ld.{space}.u32 %r1, [left]; sub.s32 %r1, %r1, 1; st.{space}.u32 [left], %r1;
            setp.gt.s32 %p0, %r1, 0; mov.b32 %r1, 0; @%p0 bra work;
            atom.add.u32 %r2, [count], 1; cvt.u64.u32 %rd0, %r2;"
        );
        assert_eq!(run_grid(COUNTER, &body, 4, 1), [0, 1, 2, 3], "{space}");
    }
}

/// Helpers leave such a launch, since they mostly wait, and are called back.
#[test]
fn many_short_blocks_draw_tickets_in_order() {
    let body = "atom.add.u32 %r2, [count], 1; cvt.u64.u32 %rd0, %r2;";
    assert!(run_grid(COUNTER, body, 50_000, 1).into_iter().eq(0..50_000));
}

/// A block that waits for its turn stops while most of its lanes are skipping the instruction.
#[test]
fn lanes_that_skip_a_ticket_go_on_after_the_wait() {
    let body = "and.b32 %r1, %t, 31; setp.eq.u32 %p0, %r1, 5; mov.b32 %r2, 0;
        @%p0 atom.add.u32 %r2, [count], 1; add.u32 %r2, %r2, 1; cvt.u64.u32 %rd0, %r2;";
    let expected = (0..5000 * 32).map(|t| if t % 32 == 5 { t / 32 + 1 } else { 1 });
    assert!(run_grid(COUNTER, body, 5000, 32).into_iter().eq(expected));
}
