"""ForestColl's tree XML: allgather trees, each with its number of a root's equal chunks."""

import math
import re
from collections import Counter
from typing import NamedTuple
from xml.sax.saxutils import quoteattr

from tightcut.instances.collective.problem import Problem
from tightcut.instances.errors import InputError, located, quoted
from tightcut.instances.exact import whole
from tightcut.instances.markup import Element
from tightcut.runtimes.collective.chunks import LimitError
from tightcut.runtimes.collective.symbolic import ProgramFault
from tightcut.schedules.collective.hops import HopFinder
from tightcut.schedules.collective.schedule import Schedule

_MAX_CHUNKS = 10**30  # They are only counted, so any that a solver could mean will do.
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_MARKS = re.compile(r"""'[^']*'|"[^"]*"|[,()]""")


class FileTree(NamedTuple):
    """`paths` list the labels from a sender to a receiver."""

    line: int
    root: str
    chunks: int
    paths: list[list[str]]


class TreeFile(NamedTuple):
    chunks_per_root: int
    trees: list[FileTree]

    @property
    def labels(self) -> set[str]:
        """The labels of the ranks, as opposed to those of switches."""
        ends = {path[end] for tree in self.trees for path in tree.paths for end in (0, -1)}
        return ends | {tree.root for tree in self.trees}

    @property
    def traffic(self) -> Counter[tuple[str, str]]:
        chunks: Counter[tuple[str, str]] = Counter()
        for tree in self.trees:
            for path in tree.paths:
                chunks[path[0], path[-1]] += tree.chunks
        return chunks


def to_tree_xml(problem: Problem, schedule: Schedule) -> str:
    """The XML of the trees of the last phase. All roots must have equal shares."""
    labels = [str(name) for name in problem.topology.names]
    for label in labels:
        if _NOT_XML.search(label) or split_path(f"{label},{label}") != [label, label]:
            raise LimitError(
                f"labels: a path cannot hold the name {quoted(label)}; rename that node"
            )
    ranks, finder = len(problem.topology.ranks), HopFinder(problem.topology, schedule)
    trees = [tree for tree in schedule.trees if tree.phase is schedule.trees[-1].phase]
    count = math.lcm(*{(tree.share * ranks).denominator for tree in trees})
    lines, indices = [f'<Algo nchunkspernode="{count}">'], Counter[int]()
    for tree in trees:
        hops, chunks = finder.hops(tree), tree.share * ranks * count
        lines.append(
            f'  <tree root={quoteattr(labels[tree.root])} index="{indices[tree.root]}" '
            f'nchunks="{chunks}" height="{max(hops.depths)}">'
        )
        indices[tree.root] += 1
        for _, path in sorted(zip(hops.depths, hops.paths, strict=True))[1:]:
            sender, receiver = quoteattr(labels[path[0]]), quoteattr(labels[path[-1]])
            listed = quoteattr(",".join(labels[node] for node in path))
            lines.append(f"    <send src={sender} dst={receiver} path={listed}/>")
        lines.append("  </tree>")
    return "\n".join([*lines, "</Algo>", ""])


def split_path(path: str) -> list[str]:
    """The labels in a path. They may be tuples, so commas in brackets or quotes do not count.

    >>> split_path("(0, 1),sw,(1, 1)")
    ['(0, 1)', 'sw', '(1, 1)']
    """
    labels, depth, start = [], 0, 0
    for mark in _MARKS.finditer(path):
        depth += (mark[0] == "(") - (mark[0] == ")")
        if mark[0] == "," and not depth:
            labels.append(path[start : mark.start()])
            start = mark.end()
    return [*labels, path[start:]]


def read_trees(root: Element) -> TreeFile:
    trees = []
    for tree in root.tagged("tree"):
        paths = [_path(send) for send in tree.tagged("send")]
        trees.append(FileTree(tree.line, tree.required("root"), _count(tree, "nchunks"), paths))
    if not trees:
        raise InputError("the file has no <tree> elements")
    if not any(tree.paths for tree in trees):
        raise InputError("the file has no <send> elements")
    return TreeFile(_count(root, "nchunkspernode"), trees)


def _count(element: Element, name: str) -> int:
    value = element.required(name)
    with located(f"line {element.line}"):
        return whole(value, name, 1, _MAX_CHUNKS)


def _path(send: Element) -> list[str]:
    path = split_path(send.required("path"))
    if len(path) < 2 or (path[0], path[-1]) != (send.required("src"), send.required("dst")):
        raise InputError(f"line {send.line}: the path does not run from src to dst")
    return path


def check_trees(file: TreeFile) -> None:
    """Raise `ProgramFault` unless every rank gets every chunk of every other, once."""
    labels, carried = file.labels, Counter[str]()
    for line, root, chunks, paths in file.trees:
        reached, where = {root}, f"the tree of {quoted(root)} on line {line}"
        for sender, *_, receiver in paths:
            if sender not in reached:
                raise ProgramFault(
                    "result", f"in {where}, {quoted(sender)} sends what it does not have yet"
                )
            if receiver in reached:
                raise ProgramFault(
                    "result", f"in {where}, {quoted(receiver)} receives what it already has"
                )
            reached.add(receiver)
        if len(reached) < len(labels):
            raise ProgramFault("result", f"{where} does not reach {quoted(min(labels - reached))}")
        carried[root] += chunks
    for label in sorted(labels):
        if carried[label] != file.chunks_per_root:
            amounts = f"{carried[label]} of its {file.chunks_per_root} chunks"
            raise ProgramFault("result", f"the trees of {quoted(label)} carry {amounts}")
