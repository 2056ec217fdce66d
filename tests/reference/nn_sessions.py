"""Runs the same GRU4Rec training in nn/ and in PyTorch with float64, with the same masks and negatives."""

import copy
from contextlib import contextmanager

import numpy as np
import torch
from nn_driver import Outcome, Reply, Stepper, make_job
from torch import nn
from torch.nn.utils.rnn import pad_sequence

SEED = 2024
UNKNOWN = -1


class GRU4Rec(nn.Module):
    """The module of docs/models.md."""

    def __init__(self, items, embedding=100, hidden=100, layers=1, tied=False):
        super().__init__()
        self.embedding = nn.Embedding(items, embedding)
        self.gru = nn.GRU(embedding, hidden, layers)
        self.output = nn.Linear(hidden, items)
        if tied:
            self.output.weight = None

    def scores(self, states):
        weight = self.embedding.weight if self.output.weight is None else self.output.weight
        return nn.functional.linear(states, weight, self.output.bias)

    def forward(self, clicks):
        return self.scores(self.gru(self.embedding(clicks))[0])


class Case:
    """A model with seeded weights, and batches of sessions of the given lengths."""

    def __init__(self, items, lengths, unknown=0.0, **options):
        torch.manual_seed(0)
        self.items, self.options = items, options
        sizes = {name: value for name, value in options.items() if name not in ("dropout", "negatives")}
        self.model = GRU4Rec(items, **sizes)
        self.model.embedding.weight.data *= 0.5
        self.frequencies = (1000 / (1 + torch.randperm(items)) ** 1.5).int()
        self.batches = [[self.draw_session(length, unknown) for length in batch] for batch in lengths]

    def draw_session(self, length, unknown):
        clicks = torch.multinomial(self.frequencies + 1.0, length, replacement=True)
        return clicks.masked_fill(torch.rand(length) < unknown, UNKNOWN)


def targets_of(batch):
    return torch.cat([session[1:] for session in batch])


def train_ours(case, optimizer, rate, path, threads):
    job = make_job(case.batches, optimizer, rate, threads)
    job |= {"model": "gru4rec", "classes": case.items, "options": case.options, "seed": SEED}
    job |= {"max_clicks": max(sum(map(len, batch)) for batch in case.batches)}
    inputs = [case.frequencies]
    for batch in case.batches:
        inputs += [torch.tensor([len(session) for session in batch]).int(), torch.cat(batch).int()]
    reply, outcome, steps = Reply(job, case.model, inputs, path), Outcome(), 0
    for batch in case.batches:
        outcome.logits.append(reply.take(np.float32, len(batch), case.items))
        outcome.evaluations.append(reply.take_totals())
        totals, known = reply.take_totals(), int((targets_of(batch) != UNKNOWN).sum())
        outcome.losses.append(totals.pop("loss"))
        assert totals == {"samples": known, "correct": 0, "reciprocal_ranks": 0, "unknown": 0}
        steps += known > 0
    return reply.take_ending(outcome, steps)


class SplitMix:
    def __init__(self, state):
        self.state = state

    def next(self):
        self.state = bits = (self.state + 0x9E3779B97F4A7C15) % 2**64
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
        return bits ^ bits >> 31


def draw_mask(key, node, lengths, size, fraction):
    """Steps x sessions x size, as nn/layers/dropout.h defines it for the rows of nn/sessions.h."""
    slots = sorted(range(len(lengths)), key=lambda session: -lengths[session])
    rows = [(step, session) for step in range(max(lengths)) for session in slots if step < lengths[session]]
    starts = [SplitMix(key + (node << 32) + row).next() % 2**32 for row in range(len(rows))]
    bits = np.array(starts, np.uint32)[:, None] + np.arange(size, dtype=np.uint32) * np.uint32(0x9E3779B9)
    bits = (bits ^ bits >> 16) * np.uint32(0x85EBCA6B)
    bits = (bits ^ bits >> 13) * np.uint32(0xC2B2AE35)
    mask = np.zeros((max(lengths), len(lengths), size))
    mask[tuple(zip(*rows, strict=True))] = ((bits ^ bits >> 16) >= fraction * 2**32) / (1 - fraction)
    return torch.from_numpy(mask)


def find_chances(frequencies, count):
    """Bisects for the factor at which the capped chances add up to `count`."""
    weights, low, high = (frequencies.double() + 1) ** 0.75, 0.0, 1.0
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if (middle * weights).clamp(max=1).sum() < count else (low, middle)
    return (high * weights).clamp(max=1)


def run_stack(model, sessions, drop=lambda values, level: values):
    """The state after each click, session by session. Each level is an nn.GRU, so masks fit between them."""
    clicks = pad_sequence(sessions)
    values = drop(model.embedding(clicks.clamp(min=0)) * (clicks != UNKNOWN)[..., None], 0)
    for level, weights in enumerate(model.gru.all_weights):
        layer = nn.GRU(values.shape[2], model.gru.hidden_size)
        named = dict(zip(layer.state_dict(), weights, strict=True))
        values = drop(torch.func.functional_call(layer, named, values)[0], level + 1)
    return [values[: len(session), index] for index, session in enumerate(sessions)]


def evaluate(model, batch):
    """The logits after each session's last click, and the totals of all clicks before it."""
    states, targets = run_stack(model, batch), targets_of(batch)
    known = targets != UNKNOWN
    scores = model.scores(torch.cat([session[:-1] for session in states]))[known]
    ranks = (scores >= scores.gather(1, targets[known, None])).sum(1)
    totals = {
        "loss": nn.functional.cross_entropy(scores, targets[known], reduction="sum").item(),
        "correct": int((ranks <= 20).sum()),
        "samples": len(targets),
        "reciprocal_ranks": (1 / ranks[ranks <= 20].double()).sum().item(),
        "unknown": int((~known).sum()),
    }
    return model.scores(torch.stack([session[-1] for session in states])).numpy(), totals


def find_loss(case, model, batch, random):
    """Returns the mean loss, and the items that it scored."""
    key, fraction, negatives = random.next(), case.options.get("dropout"), case.options.get("negatives")
    inputs, targets = [session[:-1] for session in batch], targets_of(batch)

    def drop(values, level):
        lengths = [len(session) for session in inputs]
        return (
            values * draw_mask(key, 2 * level + 2, lengths, values.shape[2], fraction) if fraction else values
        )

    scores = model.scores(torch.cat(run_stack(model, inputs, drop))[targets != UNKNOWN])
    targets = targets[targets != UNKNOWN]
    scored = torch.ones_like(scores, dtype=torch.bool)
    if negatives:
        chances = find_chances(case.frequencies, negatives)
        points = random.next() % 2**40 / 2**40 + torch.arange(negatives).double()
        scored = nn.functional.one_hot(targets, case.items).bool()
        scored[:, torch.searchsorted(chances.cumsum(0), points, right=True)] = True
        scores = (scores - chances.log()).masked_fill(~scored, -torch.inf)
    return nn.functional.cross_entropy(scores, targets), scored.any(0)


@contextmanager
def other_rows_kept(stepper, used):
    """Undoes a step for the rows of each named table that it did not use: their weights and moments."""

    def tensors(name):
        weight = stepper.weights[name]
        return [weight.data, *(stepper.rule.state[weight].get(key) for key in stepper.moments)]

    before = {name: [None if t is None else t[~rows] for t in tensors(name)] for name, rows in used.items()}
    yield
    for name, rows in used.items():
        for tensor, kept in zip(tensors(name), before[name], strict=True):
            tensor[~rows] = 0 if kept is None else kept


def train_torch(case, optimizer, rate, lazy=True):
    model = copy.deepcopy(case.model).double()
    stepper, outcome, random = Stepper(model, optimizer, rate), Outcome(), SplitMix(SEED)
    for batch in case.batches:
        with torch.no_grad():
            logits, totals = evaluate(model, batch)
        outcome.logits.append(logits)
        outcome.evaluations.append(totals)
        known = totals["samples"] - totals["unknown"]
        if known == 0:
            outcome.losses.append(0)
            continue
        loss, scored = find_loss(case, model, batch, random)
        read = torch.isin(torch.arange(case.items), torch.cat([session[:-1] for session in batch]))
        used = {"embedding.weight": read, "output.weight": scored}
        if case.options.get("tied"):
            used = {"embedding.weight": read | scored}
        with other_rows_kept(stepper, used if lazy else {}):
            stepper.step(loss)
        outcome.losses.append(loss.item() * known)
    return stepper.finish(outcome)
