import contextlib
import random
import sqlite3
from collections import Counter

import pytest

from pi_mmdet.annotate.server.store import Rules, VoteStore
from pi_mmdet.annotate.tasks.scheme import load_scheme
from pi_mmdet.annotate.votes.readers.files import read_votes
from pi_mmdet.core.errors import InputError


class Clock:
    now = 1000.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def open_store(tmp_path, clock):
    stores = []

    def opened(items, scheme="ls_ds", **rules):
        stores.append(VoteStore(tmp_path / "votes.sqlite", load_scheme(scheme), Rules(**rules), clock))
        stores[-1]._db.execute("PRAGMA synchronous = OFF")  # Waiting for the disk would be most of these tests' time.
        stores[-1].offer([f"i{n}" for n in range(items)])
        return stores[-1]

    yield opened
    for store in stores:
        store.close()


def label_all(store, voter, answer, most=1000):
    seen = []
    with store.transaction():
        while len(seen) < most and (queue := store.turn(voter).queue):
            assert store.vote(voter, queue[0], answer) == "saved"
            seen.append(queue[0])
    return seen


def test_each_item_goes_to_three_people_in_different_orders(open_store):
    store = open_store(20)
    orders = [label_all(store, voter, "LS") for voter in "abcd"]
    assert [len(set(order)) for order in orders] == [20, 20, 20, 0]
    assert len(set(map(tuple, orders))) == 4


def test_work_that_stops_early_leaves_finished_items(open_store):
    store = open_store(2000)
    votes = Counter(item for voter in "abc" for item in label_all(store, voter, "LS", most=100))
    # Three independent orders would finish 0.25 items.
    assert sum(count == 3 for count in votes.values()) >= 35


def test_an_item_is_freed_when_its_labeller_walks_away(open_store, clock):
    store = open_store(1, votes=1, lease_seconds=60)
    assert store.turn("gone").queue == ["i0"]
    clock.now += 59
    waiting = store.turn("next")
    assert (waiting.queue, waiting.left) == ([], 1)
    clock.now += 2
    assert store.turn("next").queue == ["i0"]
    assert store.vote("gone", "i0", "LS") == "taken"
    assert store.vote("next", "i0", "DS") == "saved"


def test_a_slow_labeller_may_vote_if_nobody_took_their_place(open_store, clock):
    store = open_store(1, votes=1)
    store.turn("slow")
    clock.now += 3600
    assert store.vote("slow", "i0", "LS") == "saved"


def test_a_clock_put_back_strands_nothing(open_store, clock):
    store = open_store(1, votes=1)
    store.turn("gone")
    clock.now -= 86400
    assert store.turn("next").queue == ["i0"]


def test_a_second_vote_changes_nothing(open_store, tmp_path):
    store = open_store(1)
    assert [store.vote("a", "i0", answer) for answer in ("LS", "LS", "DS")] == ["saved", "saved", "already_voted"]
    assert [vote.answer for vote in read_votes(tmp_path).votes] == ["LS"]


def test_undo_takes_back_only_ones_own_vote_and_holds_the_item(open_store, tmp_path):
    store = open_store(1, votes=2)
    store.vote("a", "i0", "LS")
    store.vote("b", "i0", "LS")
    store.undo("c", "i0")
    store.undo("a", "i0")
    assert store.turn("c").queue == []
    assert store.turn("a").queue == ["i0"]
    assert [vote.voter for vote in read_votes(tmp_path).votes] == ["b"]


@pytest.mark.parametrize(("answers", "total"), [("1 2 3", 3), ("3 3 4", 5), ("1 1 unknown", 5)])
def test_only_items_split_between_groups_go_to_more_people(open_store, tmp_path, answers, total):
    store = open_store(1, "fitzpatrick", split_votes=5)
    for voter, answer in zip("abcdefg", [*answers.split(), *"1111"], strict=True):
        label_all(store, voter, answer)
    assert [vote.follow_up for vote in read_votes(tmp_path).votes] == [False] * 3 + [True] * (total - 3)


def test_finished_items_reopen_when_more_votes_are_asked_for(open_store):
    assert len(label_all(open_store(2, votes=1), "a", "LS")) == 2
    assert len(label_all(open_store(3, votes=2), "b", "LS")) == 3


@pytest.mark.parametrize(
    "unrecorded", [(), ("split_votes", "lease_seconds"), ("votes", "split_votes", "lease_seconds")]
)
@pytest.mark.parametrize("answers", ["LS DS", "LS DS DS DS"])
def test_a_store_knows_its_rules_even_if_it_did_not_record_them(open_store, tmp_path, unrecorded, answers):
    store = open_store(3, votes=2, split_votes=4)
    item = store.turn("0").queue[0]
    for voter, answer in enumerate(answers.split()):
        assert store.vote(str(voter), item, answer) == "saved"
    store._db.executemany("DELETE FROM settings WHERE name = ?", [[name] for name in unrecorded])
    reopened = VoteStore(tmp_path / "votes.sqlite", load_scheme("ls_ds"))
    reopened.close()
    assert reopened.rules == Rules(2, 4)


def test_only_the_rules_that_are_given_change():
    rules = Rules(2, 4, 60)
    assert rules.changed(3, None, None) == Rules(3, 4, 60) and rules.changed(None, None, 9) == Rules(2, 4, 9)
    assert rules.changed(4, None, None).split_votes is rules.changed(None, 0, None).split_votes is None


def test_links_are_kept_as_hashes_and_can_be_replaced_or_ended(open_store, tmp_path):
    store = open_store(1)
    old = store.invite("Élan")
    new = store.invite("éLAN")
    assert (store.labeller(old), store.labeller(new), store.labeller("")) == (None, "Élan", None)
    assert new.encode() not in (tmp_path / "votes.sqlite").read_bytes()
    store.revoke("élan")
    assert store.labeller(new) is None
    with pytest.raises(InputError, match="no labeller 'x'"):
        store.revoke("x")


@pytest.mark.parametrize("seed", range(2))
def test_any_mix_of_votes_undos_and_absences_ends_with_three_votes_each(open_store, tmp_path, clock, seed):
    rng, store = random.Random(seed), open_store(8)
    turns, expected = {voter: store.turn(voter) for voter in "abcde"}, {}
    for _ in range(80):
        clock.now += rng.choice([1, 1, 200])
        voter, answer = rng.choice("abcde"), rng.choice(["LS", "DS"])
        if turns[voter].history and rng.random() < 0.3:
            store.undo(voter, turns[voter].history[-1])
            del expected[turns[voter].history[-1], voter]
        elif turns[voter].queue and store.vote(voter, turns[voter].queue[0], answer) == "saved":
            expected[turns[voter].queue[0], voter] = answer
        turns[voter] = store.turn(voter)
    assert {(vote.item, vote.voter): vote.answer for vote in read_votes(tmp_path).votes} == expected
    clock.now += 301
    for voter in "abc":
        label_all(store, voter, "LS")
    assert Counter(vote.item for vote in read_votes(tmp_path).votes) == {f"i{n}": 3 for n in range(8)}


def test_an_undone_item_comes_first_even_after_its_lease_ran_out(open_store, clock):
    store = open_store(50)
    first, second = label_all(store, "a", "LS", most=2)
    store.undo("a", second)
    store.undo("a", first)
    assert store.turn("a").queue[:2] == [first, second]
    clock.now += 3600
    store.turn("b")
    assert open_store(50).turn("a").queue[:2] == [first, second]


def test_a_lease_that_ran_out_is_not_renewed_once_its_place_is_taken(open_store, clock):
    store = open_store(1, votes=1)
    store.turn("gone")
    clock.now += 3600
    assert (store.turn("next").queue, store.turn("gone").queue) == (["i0"], [])


@pytest.mark.parametrize("seed", range(3))
def test_counts_stay_right_through_rollbacks_and_a_second_process(open_store, tmp_path, clock, seed):
    rng, stores = random.Random(seed), [open_store(10, votes=2, split_votes=3) for _ in range(2)]
    for _ in range(60):
        clock.now += 400
        store, voter = stores[rng.random() < 0.2], rng.choice("abcd")
        with contextlib.suppress(KeyError), store.transaction():
            turn = store.turn(voter)
            if turn.history and rng.random() < 0.25:
                store.undo(voter, turn.history[-1])
            elif turn.queue:
                store.vote(voter, turn.queue[0], rng.choice(["LS", "DS"]))
            if rng.random() < 0.1:
                raise KeyError
        cast = {f"i{n}": {} for n in range(10)}
        for vote in read_votes(tmp_path).votes:
            cast[vote.item][vote.voter] = vote.answer
        waiting = [votes for votes in cast.values() if len(votes) < (3 if len(set(votes.values())) > 1 else 2)]
        clock.now += 400
        turn = stores[0].turn(voter := rng.choice("abcd"))
        assert turn.done == sum(voter in votes for votes in cast.values())
        assert turn.left == sum(voter not in votes for votes in waiting)


def test_a_vote_does_no_more_work_when_its_labeller_is_far_ahead(open_store):
    def instructions(voter):
        steps, item = [], store.turn(voter).queue[0]
        store._db.set_progress_handler(lambda: steps.append(1), 10)
        store.vote(voter, item, "LS")
        store.turn(voter)
        store._db.set_progress_handler(None, 0)
        return len(steps)

    store = open_store(60)
    at_the_start = instructions("a")
    store = open_store(3000)
    with store.transaction():
        for number in range(2500):
            store.vote("a", f"i{number}", "LS")
    assert max(instructions("a"), instructions("b")) < 1.5 * at_the_start


def test_someone_elses_database_is_left_alone(tmp_path):
    path = tmp_path / "votes.sqlite"
    with sqlite3.connect(path) as connection:
        connection.execute("CREATE TABLE mine (x)")
    connection.close()
    before = path.read_bytes()
    with pytest.raises(InputError, match="is a database, but not"):
        VoteStore(path, load_scheme("ls_ds"))
    assert path.read_bytes() == before
