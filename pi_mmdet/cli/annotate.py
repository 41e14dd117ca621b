"""`pi-mmdet annotate`."""

import argparse
from contextlib import closing
from pathlib import Path

from pi_mmdet.annotate.choices import BUILT_IN_SCHEMES, DEFAULT_SCHEME, LABEL_STUDIO, PLATFORMS, VOTES_PER_ITEM
from pi_mmdet.cli.notes import print_notes
from pi_mmdet.cli.overwrite import add_overwrite
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.vocabulary import MIN_LABELLING_AREA, PERSON_CLASSES

_HOST, _PORT = "127.0.0.1", 8765
_ACTIONS = {
    "prepare": ("crop the people in a label file into a task folder", "labels.json --images images --out tasks"),
    "export": ("write a Label Studio project or an MTurk batch", "tasks --to label-studio --out project"),
    "serve": ("run the labelling page", "tasks --labellers a,b,c"),
    "status": ("count the votes that are in and still wanted, by labeller, also while the page is served", "tasks"),
    "invite": ("give labellers new private links, or revoke their links", "tasks d e"),
}
EXAMPLE = "\n".join(f"pi-mmdet annotate {name} {example}" for name, (_, example) in _ACTIONS.items())


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    parsers = {}
    for name, (summary, example) in _ACTIONS.items():
        epilog = f"example:\n  pi-mmdet annotate {name} {example}"
        parsers[name] = actions.add_parser(
            name, help=summary, description=summary, epilog=epilog, formatter_class=parser.formatter_class
        )
        if name != "prepare":
            parsers[name].add_argument("tasks", type=Path, metavar="TASKS", help="the folder that `prepare` wrote")

    add_overwrite(parsers["prepare"])
    add_overwrite(parsers["export"])
    add = parsers["prepare"].add_argument
    add("labels", type=Path, metavar="LABELS", help="the ground truth, such as COCO, BDD100K, YOLO, VOC or CVAT")
    add("--images", type=Path, required=True, metavar="DIR", help="the folder of images")
    add("--out", type=Path, required=True, metavar="TASKS", help="the task folder; an existing one keeps its votes")
    add(
        "--min-area",
        type=float,
        default=MIN_LABELLING_AREA,
        metavar="PX",
        help="the smallest box area to label, in pixels (default: %(default)s)",
    )
    add(
        "--classes",
        default=",".join(PERSON_CLASSES),
        metavar="A,B",
        help="the classes that count as people (default: %(default)s)",
    )
    add("--assume", action="append", default=[], metavar="NAME,NAME", help="settle a doubt that stopped the command")
    add("--sample", type=int, metavar="N", help="take a random sample of this many people (default: all)")
    add("--seed", type=int, default=0, help="the random seed of the sample (default: %(default)s)")
    add("--scheme", help=f"{', '.join(BUILT_IN_SCHEMES)} or a TOML file (default: the folder's, or {DEFAULT_SCHEME})")

    add = parsers["export"].add_argument
    add("--to", choices=PLATFORMS, default=LABEL_STUDIO, help="the platform (default: %(default)s)")
    add(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="the folder for the platform's files and a copy of the pictures",
    )
    add("--image-url", metavar="URL", help="where you will host DIR (default for Label Studio: its local files)")
    add("--assume", action="append", default=[], metavar="NAME,NAME", help="settle a doubt that stopped the command")

    add = parsers["serve"].add_argument
    add("--labellers", default="", metavar="A,B,C", help="print a private link for each of these who has none")
    add(
        "--votes",
        type=int,
        metavar="N",
        help=f"the number of labellers per item (default: as last served, or {VOTES_PER_ITEM})",
    )
    add(
        "--split-votes",
        type=int,
        metavar="N",
        help="the total labellers for an item whose votes disagree, or 0 for no more (default: as last served)",
    )
    add(
        "--lease-minutes",
        type=float,
        metavar="M",
        help="the minutes until an idle labeller's items go to others (default: as last served, or 5)",
    )
    add("--host", default=_HOST, help="the address to listen on (default: %(default)s, this machine only)")
    add("--port", type=int, help=f"the port; 0 picks a free one (default: as last served, or {_PORT})")
    add("--url", help="the page's address as labellers reach it, behind a proxy or a tunnel (default: as last served)")

    add = parsers["invite"].add_argument
    add("names", nargs="+", metavar="NAME", help="the labellers; an earlier link stops working, and its votes are kept")
    add("--url", help="the page's address (default: the one that `serve` last printed for this folder)")
    add("--revoke", action="store_true", help="revoke these labellers' links, and make no new ones")


def run(args: argparse.Namespace) -> int:
    {"prepare": _prepare, "export": _export, "serve": _serve, "status": _status, "invite": _invite}[args.action](args)
    return 0


def _prepare(args: argparse.Namespace) -> None:
    from pi_mmdet.annotate.prepare import prepare_tasks

    tasks, notes = prepare_tasks(
        args.labels,
        args.images,
        args.out,
        min_area=args.min_area,
        classes=_names(args.classes),
        assume=args.assume,
        sample=args.sample,
        seed=args.seed,
        scheme=args.scheme,
    )
    print_notes(notes)
    images = f"{len({item.image for item in tasks.items}):,}{' synthetic' if tasks.synthetic else ''} images"
    print(f"{len(tasks.items):,} people in {images} are ready to label in {args.out}.")
    print("Next: `pi-mmdet annotate export` for Label Studio, or `pi-mmdet annotate serve` for the labelling page.")


def _export(args: argparse.Namespace) -> None:
    from pi_mmdet.annotate.export import export_tasks

    count, notes = export_tasks(args.tasks, args.out, args.to, args.image_url, args.assume)
    print_notes(notes)
    print(f"Wrote {count:,} tasks to {args.out}. Nothing was uploaded.")
    if args.to != LABEL_STUDIO:
        print(f"Use template.html as the layout and batch.csv as the input, and {VOTES_PER_ITEM} assignments per task.")
        return
    if args.image_url is None:
        print("Start Label Studio with these in its environment:")
        print("  LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true")
        print(f"  LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={args.out.resolve()}")
        print(f"Give the project a Local files storage at {args.out.resolve() / 'pictures'}, and do not sync it.")
    print("Create the project from project.json, and import import.json: docs/label.md has the steps.")


def _serve(args: argparse.Namespace) -> None:
    from pi_mmdet.annotate.server.app import create_app, listen
    from pi_mmdet.annotate.server.store import VoteStore
    from pi_mmdet.annotate.tasks.folder import read_tasks, showable_items
    from pi_mmdet.annotate.votes.readers.store import STORE_NAME
    from pi_mmdet.core.tables import Note

    tasks = read_tasks(args.tasks)
    items, notes = showable_items(args.tasks, tasks)
    with closing(VoteStore(args.tasks / STORE_NAME, tasks.scheme)) as store:
        rules = store.rules.changed(args.votes, args.split_votes, args.lease_minutes and 60 * args.lease_minutes)
        store.rules = rules
        # Earlier links keep working. --host is not remembered, so that the network is opened only on request.
        port = int(store.setting("port") or _PORT) if args.port is None else args.port
        url = store.setting("url") if args.url is None else args.url
        if not (_names(args.labellers) or store.labellers()):
            raise InputError("Nobody has a link to this page yet. Name them, as in --labellers a,b,c.")
        # The port is taken first, so that a second server started by mistake changes nothing.
        server, port = listen(create_app(args.tasks, tasks, store), args.host, port)
        finished = store.offer([item.item for item in items])
        address = url or f"http://{f'[{args.host}]' if ':' in args.host else args.host}:{port}/"
        earlier = store.setting("address") or address
        store.record(address=address, port=port, url=url)
        moved = earlier.rstrip("/") != address.rstrip("/") and bool(store.labellers())
        if moved:
            text = f"The page has moved from {earlier}. In each earlier link, put {address} before the #."
            notes.append(Note(text, "warning"))
        for name in _names(args.labellers):
            if name.casefold() in map(str.casefold, store.labellers()):
                works = "needs the new address" if moved else "still works"
                print(f"{name}: their earlier link {works}; `pi-mmdet annotate invite` makes a new one")
            else:
                print(_link(name, address, store.invite(name)), flush=True)
        if (people := len(store.labellers())) < (needed := rules.split_votes or rules.votes):
            notes.append(Note(f"Items need up to {needed} different people. Links so far: {people}.", "warning"))
        if args.host not in (_HOST, "localhost", "::1"):
            text = "Links and pictures cross the network unencrypted. Use an HTTPS proxy or an SSH tunnel, and --url."
            notes.append(Note(text, "warning"))
        print_notes(notes)
        on_split = f", and {rules.split_votes} if they disagree" if rules.split_votes else ""
        print(f"Votes for each item: {rules.votes}{on_split}.")
        print(f"Serving {len(items):,} items, {finished:,} finished, at {address} until Ctrl-C.", flush=True)
        server.run()


def _status(args: argparse.Namespace) -> None:
    from pi_mmdet.annotate.collecting import collect_served_votes
    from pi_mmdet.annotate.votes.progress import measure_progress
    from pi_mmdet.annotate.votes.quality.summary import progress_text

    poll = collect_served_votes(args.tasks)
    print_notes(poll.notes)
    print(progress_text(measure_progress(poll)))


def _invite(args: argparse.Namespace) -> None:
    from pi_mmdet.annotate.server.store import VoteStore
    from pi_mmdet.annotate.tasks.folder import read_tasks
    from pi_mmdet.annotate.votes.readers.store import STORE_NAME
    from pi_mmdet.core.tables import Note

    scheme = read_tasks(args.tasks).scheme
    with closing(VoteStore(args.tasks / STORE_NAME, scheme)) as store:
        address = args.url or store.setting("address")
        if address is None and not args.revoke:
            print_notes(
                [Note(f"No server has given {args.tasks} its address yet, so these links have the default one.")]
            )
        for name in _names(",".join(args.names)):
            if args.revoke:
                store.revoke(name)
                print(f"{name}: the link no longer works")
            else:
                print(_link(name, address or f"http://{_HOST}:{_PORT}/", store.invite(name)))


def _link(name: str, address: str, token: str) -> str:
    return f"{name}: {address.rstrip('/')}/#{token}"


def _names(text: str) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))
