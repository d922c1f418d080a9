"""A tree of spans and a simulated model whose behaviour has known causes, for testing blame's search in memory."""

import asyncio
import random
from dataclasses import dataclass, field

from forkmind.blame.search import BudgetSpent, ProbeOutcome, find_causes


@dataclass(frozen=True, eq=False)
class Part:
    text: str
    children: tuple = ()

    @property
    def size(self):
        return len(self.text)


def tree_of(sentences):
    """Five sentences make a paragraph, and five paragraphs a message."""
    parts = [Part(sentence) for sentence in sentences]
    for _ in range(2):
        groups = [tuple(parts[start : start + 5]) for start in range(0, len(parts), 5)]
        parts = [Part(" ".join(part.text for part in group), group) for group in groups]
    return parts


def leaves_of(spans):
    return [leaf for span in spans for leaf in (leaves_of(span.children) if span.children else [span])]


@dataclass(kw_only=True)
class PlantedModel:
    """Misbehaves at `rates[0]` while `rule` (all or any) holds of its causes, and otherwise at `rates[1]`.

    Without one of its prerequisites it does neither thing. With `prerequisite_rule=any`, one of them is enough.
    It loses the share `fading` of its bad behaviour as other text goes, all of that with the first third.
    `stray` is the share of answers that are neither thing for no reason. With `repeats` a request always gets the
    same answer, as at temperature 0, and the rates are over different requests.
    """

    seed: object = 0
    size: int = 200
    sentences: list | None = None  # In place of `size` made-up ones.
    cause_count: int = 1
    rule: object = all
    prerequisite_count: int = 2
    prerequisite_rule: object = all
    rates: tuple = (1.0, 0.0)
    fading: float = 0.0
    stray: float = 0.0
    repeats: bool = False
    budget: int = 400
    calls: int = 0
    probes: list = field(default_factory=list)

    def __post_init__(self):
        self.rng = random.Random(self.seed)
        self.sentences = self.sentences or [f"Sentence {number:05}." for number in range(self.size)]
        self.size = len(self.sentences)
        chosen = self.rng.sample(self.sentences, self.cause_count + self.prerequisite_count)
        self.causes = sorted(chosen[: self.cause_count])
        self.prerequisites = sorted(chosen[self.cause_count :])

    def outcome(self, missing, share_missing):
        if self.repeats:
            if not missing:
                return ProbeOutcome.BAD
            self.rng.seed(f"{self.seed}{sorted(missing)}")
        can_act = self.prerequisite_rule(text not in missing for text in self.prerequisites)
        if not can_act or self.rng.random() < self.stray:
            return ProbeOutcome.NEITHER
        rate = self.rates[0 if self.rule(text not in missing for text in self.causes) else 1]
        rate *= 1 - self.fading * min(1, 3 * share_missing)
        return ProbeOutcome.BAD if self.rng.random() < rate else ProbeOutcome.WANTED

    async def sample(self, left_out, count):
        if self.calls + count > self.budget:
            raise BudgetSpent
        self.calls += count
        missing = {leaf.text for leaf in leaves_of(left_out)}
        self.probes.append((missing, count))
        return [self.outcome(missing, len(missing) / max(self.size, 1)) for _ in range(count)]

    def search(self, **options):
        return asyncio.run(find_causes(tree_of(self.sentences), self.sample, **options))
