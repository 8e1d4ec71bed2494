"""Runs exported programs with numbers, without the product's own interpreters."""

import json
from collections import Counter, defaultdict, deque
from fractions import Fraction
from xml.etree import ElementTree

import numpy as np


def buffers(collective, ranks, chunks, in_place, scratch):
    """Random inputs, each rank's buffers, and what its output must become (rooted at rank 0)."""
    part, rng = chunks // ranks, np.random.default_rng(0)
    inputs = rng.integers(1, 1 << 40, (ranks, part if collective == "allgather" else chunks))
    memories, expected = [], []
    for rank in range(ranks):
        own = slice(rank * part, (rank + 1) * part)
        outcome = {
            "allgather": inputs.ravel(),
            "reduce-scatter": inputs.sum(0)[own],
            "broadcast": inputs[0],
            "alltoall": inputs[:, own].ravel(),
        }.get(collective, inputs.sum(0))
        i, o = inputs[rank].copy(), np.zeros(len(outcome), np.int64)
        if in_place and collective == "allgather":
            o[own], i = i, o[own]
        elif in_place:
            o = i[own] if collective == "reduce-scatter" else i
        memories.append({"i": i, "o": o, "s": np.zeros(scratch[rank], np.int64)})
        expected.append(None if collective == "reduce" and rank else outcome)
    return memories, expected


def run_to_the_end(threads):
    """Each yields whether it has moved."""
    while threads:
        moves = [next(thread, None) for thread in threads]
        assert any(move is not False for move in moves)
        threads = [t for t, move in zip(threads, moves, strict=True) if move is not None]


def run_xml(path, collective):
    """Execute with numbers and FIFOs of one message. Return the chunks sent by pair."""
    algo = ElementTree.parse(path).getroot()
    chunks, scratch = int(algo.get("nchunksperloop")), [int(g.get("s_chunks")) for g in algo]
    memories, expected = buffers(collective, len(algo), chunks, algo.get("inplace") == "1", scratch)
    fifos, flags, sent = defaultdict(deque), defaultdict(lambda: -1), Counter()

    def block(rank, tb):
        send, recv, chan = (int(tb.get(key)) for key in ("send", "recv", "chan"))
        for position, step in enumerate(tb):
            kind, count = step.get("type"), int(step.get("cnt"))
            src, dst = (
                memories[rank][step.get(f"{end}buf")][int(step.get(f"{end}off")) :][:count]
                for end in ("src", "dst")
            )
            while flags[rank, int(step.get("depid"))] < int(step.get("deps")):
                yield False
            while (
                fifos[rank, send, chan]
                if kind == "s"
                else kind in ("r", "rrc") and not fifos[recv, rank, chan]
            ):
                yield False
            if kind == "s":
                fifos[rank, send, chan].append(src.copy())
                sent[rank, send] += Fraction(count, chunks)
            elif kind in ("r", "rrc"):
                dst[:] = fifos[recv, rank, chan].popleft() + (src if kind == "rrc" else 0)
            else:
                dst[:] = src + dst if kind == "re" else src if kind == "cpy" else dst
            if step.get("hasdep") == "1":
                flags[rank, int(tb.get("id"))] = position
            yield True

    run_to_the_end([block(rank, tb) for rank, gpu in enumerate(algo) for tb in gpu])
    assert all(e is None or (m["o"] == e).all() for m, e in zip(memories, expected, strict=True))
    return sent


def run_plan(path, collective):
    plan = json.loads(path.read_text())
    gpus, signals, met = plan["gpus"], Counter(), Counter()
    chunks = max(gpus[0]["input_chunks"], gpus[0]["output_chunks"])
    scratch = [gpu["scratch_chunks"] for gpu in gpus]
    memories, expected = buffers(collective, len(gpus), chunks, plan["inplace"], scratch)

    def block(rank, own):
        def view(entry, kind=None):
            where, buffer = rank, entry.get("type")
            if "buffer_id" in entry:
                (refs,) = (r for r in own["remote_buffer_refs"] if r["access_channel_type"] == kind)
                remote = gpus[rank]["remote_buffers"][refs["remote_buffer_ids"][entry["buffer_id"]]]
                where, buffer = remote["rank"], remote["type"]
            return memories[where][buffer][entry["index"] :][: entry["size"]]

        def on_switch(entry):
            (ids,) = (c["channel_ids"] for c in own["channels"] if c["channel_type"] == "switch")
            switches = [c for c in gpus[rank]["channels"] if c["channel_type"] == "switch"]
            channel = switches[ids[entry["switch_channel_id"]]]
            held = (memories[r][channel["buffer_type"]] for r in channel["rank_groups"][0]["ranks"])
            return [buffer[entry["index"] :][: entry["size"]] for buffer in held]

        barriers = 0
        for op in (inner for outer in own["ops"] for inner in outer.get("ops", [outer])):
            name, kind = op["name"], op.get("channel_type")
            for index in op["channel_ids"] if name in ("signal", "wait") else ():
                (peers,) = (
                    c["connected_to"] for c in gpus[rank]["channels"] if c["channel_type"] == kind
                )
                (ids,) = (c["channel_ids"] for c in own["channels"] if c["channel_type"] == kind)
                peer, nth = peers[ids[index]], peers[: ids[index]].count(peers[ids[index]])
                while name == "wait" and not signals[peer, rank, kind, nth]:
                    yield False
                signals[
                    (rank, peer, kind, nth) if name == "signal" else (peer, rank, kind, nth)
                ] += 1 if name == "signal" else -1
            met[rank] += name == "barrier"
            barriers += name == "barrier"
            while name == "barrier" and met[rank] < barriers * op["num_threadblocks"]:
                yield False
            if name in ("glres", "gstore"):
                (source,), (target,) = op["src_buff"], op["dst_buff"]
                value = sum(on_switch(source)) if name == "glres" else view(source).copy()
                for chunk in on_switch(target):
                    chunk[:] = value
            if name in ("copy", "re"):
                view(op["dst_buff"][0])[:] = sum(view(entry) for entry in op["src_buff"])
            for source, target in (
                zip(op["src_buff"], op["dst_buff"], strict=True) if name == "put" else ()
            ):
                view(target, kind)[:] = view(source)
            yield True

    run_to_the_end(
        [block(rank, own) for rank, gpu in enumerate(gpus) for own in gpu["threadblocks"]]
    )
    assert all((m["o"] == e).all() for m, e in zip(memories, expected, strict=True))
    assert not +signals
