import http.client
import json
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from pi_mmdet.annotate.server.app import create_app
from pi_mmdet.annotate.server.store import VoteStore
from pi_mmdet.annotate.tasks.folder import picture_name, read_tasks
from pi_mmdet.annotate.votes.readers.files import read_votes
from pi_mmdet.cli import main
from tests.annotate.scenes import ids, prepare, write_scenes
from tests.annotate.servers import serving


@pytest.fixture
def store(task_folder):
    with closing(VoteStore(task_folder / "votes.sqlite", read_tasks(task_folder).scheme)) as opened:
        opened.offer(ids(task_folder))
        yield opened


@pytest.fixture
def client(task_folder, store):
    return create_app(task_folder, read_tasks(task_folder), store).test_client()


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.mark.parametrize("headers", [{}, bearer(""), bearer("guess"), bearer("é")])
def test_without_a_link_nothing_is_served_and_no_vote_taken(client, store, task_folder, headers):
    store.invite("a")
    item = ids(task_folder)[0]
    responses = [client.get(path, headers=headers) for path in ("/api/session", f"/api/picture/{item}/crop")]
    for path in ("turn", "vote", "undo"):
        responses.append(client.post(f"/api/{path}", headers=headers, json={"item": item, "answer": "LS"}))
    assert [response.status_code for response in responses] == [401] * 5
    assert read_votes(task_folder).votes == []


def test_only_the_items_pictures_are_served(client, store, task_folder):
    headers, (first, second, *_) = bearer(store.invite("a")), ids(task_folder)
    shown = client.get(f"/api/picture/{first}/crop", headers=headers)
    assert shown.data == (task_folder / picture_name(first, "crop")).read_bytes()
    assert (shown.headers["Referrer-Policy"], shown.headers["Cache-Control"]) == ("no-referrer", "no-store")
    linked = task_folder / picture_name(second, "crop")
    linked.unlink()
    linked.symlink_to(task_folder / "votes.sqlite")
    paths = [f"/api/picture/{second}/crop", "/api/picture/../votes.sqlite", f"/api/picture/{first}/..%2Ftasks.json"]
    for path in [*paths, "/page/../server.py", "/votes.sqlite"]:
        assert client.get(path, headers=headers).status_code == 404, path


def test_nobody_is_told_of_anothers_vote(client, store, task_folder):
    for item in ids(task_folder):
        store.vote("other", item, "DS")
    turn = client.post("/api/turn", headers=bearer(store.invite("a")), json={}).json
    assert set(turn.pop("queue")) < set(ids(task_folder))
    assert turn == {"history": [], "done": 0, "left": 12, "outcome": "saved"}


def test_bad_requests_are_refused_by_name(client, store, task_folder):
    headers, item = bearer(store.invite("a")), ids(task_folder)[0]
    response = client.post("/api/vote", headers=headers, json={"item": item, "answer": "green"})
    assert (response.status_code, response.json["error"]) == (400, "'green' is not one of the answers.")
    assert client.post("/api/vote", headers=headers, json={"item": "x", "answer": "LS"}).status_code == 404
    for body, status in [("[", 400), ('{"item": 3}', 400), (b"\xff", 400), (" " * 200_000, 413)]:
        assert client.post("/api/vote", headers=headers, data=body).status_code == status
    assert read_votes(task_folder).votes == []


def test_a_vote_that_cannot_be_written_is_not_confirmed(client, store, task_folder):
    headers = bearer(store.invite("a"))
    store._db.execute("PRAGMA query_only = ON")
    assert (
        client.post("/api/vote", headers=headers, json={"item": ids(task_folder)[0], "answer": "LS"}).status_code == 503
    )


def test_invite_and_revoke_work_beside_a_running_server(store, task_folder, capsys):
    assert main(["annotate", "invite", str(task_folder), "a", "--url", "https://labels.example/team"]) == 0
    address, token = capsys.readouterr().out.strip().split("#")
    assert (address, store.labeller(token)) == ("a: https://labels.example/team/", "a")
    assert main(["annotate", "invite", str(task_folder), "a", "--revoke"]) == 0
    assert store.labeller(token) is None


def test_invite_and_status_follow_the_running_server(task_folder, capsys):
    def printed(*arguments):
        assert main(["annotate", arguments[0], str(task_folder), *arguments[1:]]) == 0
        return " ".join(capsys.readouterr().out.split())

    with serving(task_folder, ["a"], "--votes", "2") as server:
        address, token = printed("invite", "b").split("#")
        assert address == f"b: http://127.0.0.1:{server.port}/"
        with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=30)) as connection:
            vote = json.dumps({"item": ids(task_folder)[0], "answer": "LS"})
            connection.request("POST", "/api/vote", vote, bearer(token))
            assert connection.getresponse().status == 200
        status = printed("status")
    assert status.startswith("1 vote is in, and 23 are still wanted.")
    assert "a 0 12 not started b 1 11 under way" in status


def test_a_server_that_moves_says_that_earlier_links_need_the_new_address(store, task_folder):
    store.invite("a")
    store.record(address="https://labels.example/team")
    with serving(task_folder, ["a"]) as server:
        assert "The page has moved from https://labels.example/team." in server.kill()
    assert store.setting("address") == f"http://127.0.0.1:{server.port}/"


def test_a_restart_keeps_the_numbers_of_votes_and_the_address(task_folder, store):
    with serving(task_folder, ["a"], "--votes", "2", "--split-votes", "4", "--url", "http://127.0.0.1:1/") as server:
        server.kill()
    for voter, answer in (("a", "LS"), ("b", "DS")):
        store.vote(voter, ids(task_folder)[0], answer)
    port = store.setting("port")
    with serving(task_folder, ["a"], port=None) as server:
        assert "moved" not in server.kill() and store.setting("port") == port
    assert Counter(read_votes(task_folder).totals.values()) == {4: 1, 2: 11}


def test_twenty_clients_and_a_kill_lose_no_confirmed_vote_and_strand_no_item(tmp_path):
    folder = prepare(write_scenes(tmp_path, images=50))
    names, options = [f"client{n}" for n in range(20)], ("--lease-minutes", "0.03")
    confirmed, midway, deadline = [], threading.Event(), time.monotonic() + 120

    def post(port, token, path, **body):
        while time.monotonic() < deadline:
            try:
                with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
                    connection.request("POST", f"/api/{path}", json.dumps(body), bearer(token))
                    return json.load(connection.getresponse())
            except (OSError, http.client.HTTPException, ValueError):
                time.sleep(0.2)
        raise TimeoutError

    def label(name, port, token, walks_away):
        turn = post(port, token, "turn")
        while turn["left"] and not (walks_away and turn["done"] == 1):
            if not turn["queue"]:
                time.sleep(0.3)
                turn = post(port, token, "turn")
                continue
            item, answer = turn["queue"][0], random.Random(name + turn["queue"][0]).choice(["LS", "DS", "unknown"])
            turn = post(port, token, "vote", item=item, answer=answer)
            if turn["outcome"] == "saved":
                confirmed.append((item, name, answer))
            if len(confirmed) >= 120:
                midway.set()
        return turn

    def stored():
        return [vote[:3] for vote in read_votes(folder).votes]

    with ThreadPoolExecutor(20) as pool, serving(folder, names, *options) as first:
        tokens = [first.links[name].split("#")[1] for name in names]
        clients = [pool.submit(label, name, first.port, tokens[n], n < 4) for n, name in enumerate(names)]
        assert midway.wait(60)
        log = first.kill()
        assert set(confirmed) <= set(stored()) and len(stored()) < 300
        with serving(folder, names, *options, port=first.port) as second:
            last_turns = [client.result() for client in clients]
            log += second.kill()

    assert all(turn["queue"] for turn in last_turns[:4]), "those who walked away held items"
    assert sorted(confirmed) == sorted(stored())
    assert len({vote[:2] for vote in confirmed}) == len(confirmed)
    assert Counter(vote[0] for vote in confirmed) == dict.fromkeys(ids(folder), 3)
    assert second.links == {} and log == ""
