"""A `torch.optim.Optimizer` for any update rule, whose state can live off the device."""

from __future__ import annotations

import contextlib
import functools
import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch.optim.optimizer import ParamsT

from .._distributed import transports
from .._errors import FileError
from ._buckets import Job
from ._budget import Budget, Report
from ._engine import Engine
from ._entries import check_moments, check_shapes, move_in, serves
from ._files import Directory
from ._gate import Gate
from ._homes import Home, Homes, Need, Tier
from ._launches import Update, total_norm
from ._rules import MASTER, Rule
from ._tensors import Layout, local, local_like, mark_changed
from ._trace import Recorder

Offload = str | os.PathLike[str] | None
Group = dict[str, Any]


class Optimizer(torch.optim.Optimizer):
    """Applies `rule` to each element, in one kernel, where the state is.

    Args:
        rule: `rule(weight, gradient, *moments, step, **settings)`, which returns the new weight
            and moments. Its parameters' names are the keys of the state and of the groups.
        offload: None keeps the state with the parameters, "host" in host memory, and any other
            string or a path in that directory.
        budget: What may stay on the device all the same, and what the buffers may take.
        max_grad_norm: The step shrinks the gradients so that their norm is at most this. It
            leaves `.grad` as it is, and the norm that it found in `grad_norm`.
        settings: The rule's, for groups that do not have their own.
    """

    #: `GradScaler` then leaves the unscaling to the step.
    _step_supports_amp_scaling = True

    def __init__(
        self,
        params: ParamsT,
        rule: Callable[..., Any],
        *,
        offload: Offload = None,
        budget: Budget | None = None,
        max_grad_norm: float | None = None,
        maximize: bool = False,
        **settings: Any,
    ) -> None:
        self._rule = Rule.of(rule)
        self._rule.refuse_unknown(settings)
        defaults = {**self._rule.defaults, **settings, "maximize": maximize}
        self._start(params, defaults, offload, budget, max_grad_norm)

    def _start(
        self,
        params: ParamsT,
        defaults: Group,
        offload: Offload,
        budget: Budget | None,
        max_grad_norm: float | None,
    ) -> None:
        if not isinstance(offload, str | os.PathLike | None):
            raise TypeError(f'offload must be None, "host" or a directory, not {offload!r}')
        if offload in ("", "cpu", "disk", "nvme", "device", "cuda"):
            raise ValueError(
                f'offload must be None, "host" or a directory, not {offload!r}\n'
                f'for a directory of that name, write "./{offload}"'
            )
        if not isinstance(budget, Budget | None):
            raise TypeError(f"budget must be an hd.optim.Budget, not {budget!r}")
        if max_grad_norm is not None and not max_grad_norm > 0:
            raise ValueError(f"max_grad_norm must be positive, not {max_grad_norm!r}")
        super().__init__(params, defaults)
        is_directory = offload is not None and offload != "host"
        self._offload = (
            Path(offload).expanduser().absolute() if offload and is_directory else offload
        )
        self._budget = budget or Budget()
        self.max_grad_norm = max_grad_norm
        self._open(may_share=False)

    def _open(self, may_share: bool) -> None:
        directory = None
        if isinstance(self._offload, Path):
            directory = Directory(self._offload, _rank(), may_share=may_share)
        self._homes = Homes(self._offload is not None, directory, self._budget)
        self._engines: dict[torch.device, Engine] = {}
        self._recorder = Recorder()
        self._gate: Gate | None = None
        self._groups: dict[torch.Tensor, int] = {}
        self._is_closed = False
        #: Why the parameters and the state are of different steps.
        self._damage: str | None = None
        self.grad_norm: float | None = None

    def _rule_for(self, group: Group) -> Rule:
        return self._rule

    def _dense(self, gradient: torch.Tensor) -> torch.Tensor:
        return gradient.to_dense()

    def add_param_group(self, param_group: Group) -> None:
        super().add_param_group(param_group)
        try:
            self._check_group(self.param_groups[-1])
        except Exception:
            self.param_groups.pop()
            raise

    def _check_group(self, group: Group) -> None:
        self._rule_for(group).bind(group)

    @property
    def offload(self) -> Offload:
        """Where the state lives: None, "host" or a directory."""
        return self._offload

    @property
    def report(self) -> Report:
        """The bytes that each tier will hold. Asking allocates nothing."""
        return self._homes.report(self._needs())

    @contextlib.contextmanager
    def trace(self, path: str | os.PathLike[str]) -> Iterator[None]:
        """Records the transfers and updates inside a `with` block, for Perfetto."""
        with self._recorder.recording(Path(path), _rank()):
            yield
            self._finish()

    @contextlib.contextmanager
    def overlap(self) -> Iterator[None]:
        """Inside a `with` block, `step` returns early and goes on beside the next forward pass.

        Each of PyTorch's operations on this thread waits for the parameters that it touches.
        Compiled code would not, so it runs eagerly.
        """
        if self._gate is not None:
            raise RuntimeError("the optimizer's steps overlap already")
        self._gate = Gate(self._finish)
        try:
            with self._gate, torch.compiler.set_stance("force_eager"):
                yield
        finally:
            self._gate = None
            self._finish()

    def close(self) -> None:
        """Lets go of the state, the buffers and the directory, as deleting the optimizer does."""
        try:
            self._finish()
        finally:
            self._is_closed = True
            self._engines.clear()
            self._homes.of.clear()
            self.state.clear()
            if self._homes.directory:
                self._homes.directory.close()

    def _finish(self) -> None:
        if self._gate is not None:
            self._gate.open()
        with self._noting_damage(), contextlib.ExitStack() as each:
            for engine in self._engines.values():
                each.callback(engine.finish)

    @contextlib.contextmanager
    def _noting_damage(self) -> Iterator[None]:
        try:
            yield
        except FileError as error:
            advice = "that ended a step with only some parameters updated; load a checkpoint"
            self._damage = self._damage or f"{error}\n{advice}"
            raise FileError(self._damage) from error

    def _require_usable(self, may_be_damaged: bool = False) -> None:
        if self._is_closed:
            raise RuntimeError("the optimizer is closed")
        self._finish()
        if self._damage:
            if not may_be_damaged:
                raise FileError(self._damage)
            for file in {home.file for home in self._homes.of.values() if home.file}:
                file.mend()

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates each parameter that has a gradient. Returns what `closure` does."""
        self._require_usable()
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        if getattr(self, "found_inf", False):
            for engine in self._engines.values():
                engine.skip()
            if self.max_grad_norm is not None:
                self.grad_norm = math.inf
            return loss
        scale = getattr(self, "grad_scale", None)
        with torch.inference_mode(False), torch.no_grad():
            self._step(1.0 if scale is None else 1 / float(scale))
        return loss

    def _step(self, factor: float) -> None:
        active = [(p, x) for x in self.param_groups for p in x["params"] if p.grad is not None]
        if any(p.is_cuda for p, _ in active[:1]) and torch.cuda.is_current_stream_capturing():
            raise RuntimeError("a step cannot be captured, since its settings change with each")
        homes = self._prepare(active)
        gradients = {}
        for param, home in homes.items():
            assert param.grad is not None
            dense = param.grad if param.grad.layout == torch.strided else self._dense(param.grad)
            gradients[param] = home.need.layout.flat(local_like(dense, param))
        if self.max_grad_norm is not None:
            self.grad_norm = total_norm(list(gradients), list(gradients.values()), factor)
            shrink = self.max_grad_norm / (self.grad_norm + 1e-6)
            factor *= shrink if math.isnan(shrink) else min(shrink, 1.0)
        # PyTorch lets a group list a parameter twice, and then steps it twice.
        while active:
            once: dict[torch.Tensor, Group] = {}
            again = []
            for param, group in active:
                again += [(param, group)] if param in once else []
                once[param] = group
            self._apply(once, gradients, factor, may_overlap=not again)
            active = again

    def _apply(
        self,
        groups: dict[torch.Tensor, Group],
        gradients: dict[torch.Tensor, torch.Tensor],
        factor: float,
        may_overlap: bool,
    ) -> None:
        updates: dict[tuple[int, int], Update] = {}
        jobs: defaultdict[torch.device, list[Job]] = defaultdict(list)
        copies, counters = [], []
        for param, group in groups.items():
            home, counter = self._homes.of[param], self.state[param]["step"]
            step = int(counter.item()) + 1
            counters.append(counter)
            if (id(group), step) not in updates:
                rule, sign = self._rule_for(group), -1 if group["maximize"] else 1
                updates[id(group), step] = Update(rule, rule.bind(group), step, sign * factor)
            weight = home.need.layout.flat(part := local(param))
            if weight.data_ptr() != part.data_ptr():
                copies.append((part, home.need.layout.shaped(weight)))
            job = Job(home, weight, gradients[param], updates[id(group), step])
            jobs[weight.device].append(job)

        gate = self._gate if may_overlap and not copies else None
        try:
            with self._noting_damage():
                for device, some in jobs.items():
                    if device not in self._engines:
                        self._engines[device] = Engine(device, self._homes, self._recorder)
                    self._engines[device].begin(some, in_background=gate is not None)
        except BaseException:
            self._finish()
            raise
        if gate is None:
            self._finish()
        for part, weight in copies:
            part.copy_(weight)
        torch._foreach_add_(counters, torch.ones((), device="cpu"), alpha=1)
        mark_changed(list(groups))
        if gate is not None:
            gate.hold(x for some in jobs.values() for job in some for x in self._in_flight(job))

    def _in_flight(self, job: Job) -> Iterator[tuple[torch.Tensor, Callable[[], None]]]:
        """What the step is still using, and how to wait for each."""
        if job.home.tier is not Tier.RESIDENT:
            yield from ((array, self._finish) for array in job.home.arrays)
        if job.home.tier in (Tier.HOST, Tier.DISK):
            wait = functools.partial(self._wait_for, job.home)
            yield from ((job.weight, wait), (job.gradient, wait))

    def _wait_for(self, home: Home) -> None:
        if not self._engines[home.need.layout.device].wait_for(home):
            self._finish()

    def _need(self, param: torch.Tensor, group: Group) -> Need:
        layout, moments = Layout.of(param), self._rule_for(group).moments
        return Need(layout, (MASTER, *moments) if layout.has_master else moments)

    def _params(self) -> Iterator[tuple[torch.Tensor, Group]]:
        return ((param, group) for group in self.param_groups for param in group["params"])

    def _needs(self) -> dict[torch.Tensor, Need]:
        """Of each parameter that has state or may get some."""
        return {
            param: self._need(param, group)
            for param, group in self._params()
            if param.requires_grad or param.grad is not None or self.state.get(param)
        }

    @torch.inference_mode(False)
    @torch.no_grad()
    def _prepare(self, params: list[tuple[torch.Tensor, Group]]) -> dict[torch.Tensor, Home]:
        """Makes `self.state` show each parameter's home, whatever has been put there."""
        needs, housed = {param: self._need(param, group) for param, group in params}, self._homes.of
        if any(
            p in housed and not serves(housed[p], x, self.state.get(p)) for p, x in needs.items()
        ):
            # Homes share their allocation, which only goes when all of them have.
            for engine in self._engines.values():
                engine.skip()
            for param in list(housed):
                need = needs.get(param, housed[param].need)
                if not housed[param].entry or not serves(
                    housed[param], need, self.state.get(param)
                ):
                    del housed[param]
        if any(param not in housed for param in needs):
            self._homes.house(self._needs() | needs)
        for param in needs:
            move_in(housed[param], self.state[param])
        return {param: housed[param] for param in needs}

    def state_for(self, param: torch.Tensor) -> dict[str, Any]:
        """`self.state[param]`, which is made as before a first step if there is none."""
        self._require_usable(may_be_damaged=True)
        if param not in self._groups:
            self._groups = {p: i for i, x in enumerate(self.param_groups) for p in x["params"]}
        if param not in self._groups:
            raise ValueError("the optimizer does not have that parameter")
        self._prepare([(param, self.param_groups[self._groups[param]])])
        entry: dict[str, Any] = self.state[param]
        return entry

    def state_dict(self) -> dict[str, Any]:
        """As PyTorch's, it holds the live state. What is on disk is mapped, and not read."""
        self._require_usable()
        return super().state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Copies the state to where it lives. It keeps float32, and remakes a missing master."""
        self._require_usable(may_be_damaged=True)
        entries: dict[Any, Any] = {}

        # The base class would move all of the state to the parameters' device and dtype.
        def withhold(_: object, loaded: dict[str, Any]) -> dict[str, Any]:
            saved = loaded["param_groups"]
            if [len(x["params"]) for x in saved] == [len(x["params"]) for x in self.param_groups]:
                groups = {key: self.defaults | group for group in saved for key in group["params"]}
                keys = (key for group in saved for key in group["params"])
                params = {key: p for key, (p, _) in zip(keys, self._params(), strict=True)}
                for key, entry in loaded["state"].items():
                    if key in params:
                        check_shapes(entry, params[key], f"parameter {key}")
                        moments = self._rule_for(groups[key]).moments
                        check_moments(entry, moments, f"parameter {key}")
                    entries[params.get(key, key)] = dict(entry) if key in params else entry
            return {**loaded, "state": {}}

        def install(_: object) -> None:
            self.state.update(entries)
            self._prepare([(p, group) for p, group in self._params() if entries.get(p)])
            self._damage = None

        with (
            self.register_load_state_dict_pre_hook(withhold),
            self.register_load_state_dict_post_hook(install, prepend=True),
        ):
            super().load_state_dict(state_dict)

    def __getstate__(self) -> dict[str, Any]:
        self._finish()
        own = ("_rule", "_offload", "_budget", "max_grad_norm")
        return super().__getstate__() | {x: vars(self)[x] for x in own if x in vars(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for group in self.param_groups:
            for name, value in self.defaults.items():
                group.setdefault(name, value)
        if "_homes" not in vars(self):
            # A copy gets files of its own, so it need not wait for the original's directory.
            self._open(may_share=True)


def _rank() -> int:
    launched = transports.launched()
    return launched[0] if launched else 0
