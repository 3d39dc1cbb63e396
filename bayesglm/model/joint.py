"""Join the models of several responses into one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd
from scipy import linalg

from bayesglm.core import Design, Parameter, Spec, Term, Varying
from bayesglm.core.responses import Response
from bayesglm.core.varying import correlation_parameter
from bayesglm.errors import BayesGLMError, DataError, FormulaError, listed, rows
from bayesglm.families.choice import FamilyChoice
from bayesglm.families.family import Family, FamilyParameter
from bayesglm.families.support import REAL
from bayesglm.formula.model import Formula, GroupTerm
from bayesglm.formula.scope import Memory, Scope
from bayesglm.model.arguments import ModelArguments
from bayesglm.model.design import written_sides
from bayesglm.priors.prior import applied, check_priors
from bayesglm.terms import rescor
from bayesglm.terms.group_effects import GroupEffects
from bayesglm.terms.groups import group_levels
from bayesglm.terms.imputed import Imputed
from bayesglm.terms.noise_free import CLASSES, NoiseFree
from bayesglm.terms.scoped import Scoped, with_response


class Learned(NamedTuple):
    """One response's model, and which of the joint rows its design has."""

    spec: Spec
    design: Design
    rows: np.ndarray


@dataclass(frozen=True)
class SeveralFamilies(FamilyChoice):
    """The responses' family parameters under their joint names. There is no one law."""

    responses: tuple[Response, ...] = ()

    def build(self, levels: tuple[str, ...] = ()) -> Family:
        names = ", ".join(response.spec.family_name for response in self.responses)
        parameters = (one for response in self.responses for one in _family_parameters(response))
        return Family(f"MV({names})", REAL, tuple(parameters), self._refuse, self._refuse)

    def _refuse(self, _: Any) -> NoReturn:
        names = listed(response.name for response in self.responses)
        raise BayesGLMError(f"this needs one response. Name it with resp=, one of {names}.")


def _family_parameters(response: Response) -> Iterator[FamilyParameter]:
    for one in response.spec.family.parameters:
        if one.name not in response.aliases:
            label = response.spec.prefix(one.name).removesuffix("_")
            name = response.joint_dpar(one.name)
            yield replace(one, name=name, label=label, below_response=False)


def share_levels(
    formulas: Sequence[Formula],
    table: pd.DataFrame,
    subsets: Sequence[np.ndarray],
    memories: Sequence[Memory],
) -> None:
    """Responses that share a group term need the same levels, whatever rows each has."""
    if all(rows.all() for rows in subsets):
        return
    members: dict[tuple[str, str], list[tuple[int, GroupTerm]]] = {}
    for k, formula in enumerate(formulas):
        for side in written_sides(formula, list(formula.right_sides), memories[k]["dot"]).values():
            for term in (term for term in side.groups if term.shared_id):
                members.setdefault((str(term.shared_id), term.group), []).append((k, term))
    for same in members.values():
        scope, term = Scope(table[np.any([subsets[k] for k, _ in same], axis=0)], {}), same[0][1]
        key = f"groups of {term.group}"
        group_levels(scope, term)
        for k, _ in same:
            memories[k].setdefault(key, scope.memory[key])


def joined(
    model: ModelArguments, parts: Sequence[Learned], index: pd.Index, memory: Memory
) -> tuple[Spec, Design]:
    parts = [_with_shared_gaps(part, parts, index) for part in parts]
    specs = [part.spec for part in parts]
    correlation = None
    if rescor.wanted(specs, model.formula.rescor):
        if weighted := [x.resp for x in specs if {"mi", "weights"} <= x.formula.additions.keys()]:
            raise FormulaError(
                f"{weighted[0]} has both mi() and weights(), which rules out correlated residuals. "
                "Add set_rescor(FALSE)."
            )
        rescor.check_weights([part.design for part in parts])
        names = tuple(spec.resp for spec in specs)
        correlation = rescor.Rescor(names, specs[0].family_name == "student")
    responses, blocks = _linked(parts, shares_nu=bool(correlation and correlation.is_student))
    population: list[Term] = [
        Scoped(part, response)
        for response in responses
        for part in response.spec.components
        if not isinstance(part, Varying)
        and response.aliases.keys().isdisjoint(getattr(part, "dpars", ()))
    ]
    predictors = {
        response.joint_dpar(dpar): replace(predictor, dpar=response.joint_dpar(dpar))
        for response in responses
        for dpar, predictor in response.spec.predictors.items()
        if dpar not in response.aliases
    }
    own = [correlation.parameter()] if correlation else []
    spec = Spec(
        formula=model.formula,
        choice=SeveralFamilies("several", responses=tuple(responses)),
        levels=(),
        predictors=predictors,
        terms=(*population, *filter(None, [correlation]), *blocks),
        series=None,
        residuals=None,
        fixed={},
        parameters=(*_parameters(responses), *own),
        memory=memory,
        prior_only=model.prior_only,
        matrices={name: matrix for spec in specs for name, matrix in spec.matrices.items()},
        responses=tuple(responses),
        rescor=correlation,
    )
    check_priors(spec.listed_targets, model.priors)
    targets = [one if one.resp else applied(one, model.priors) for one in spec.targets]
    return spec.with_targets(targets), _design(responses, parts, index)


def _with_shared_gaps(part: Learned, parts: Sequence[Learned], index: pd.Index) -> Learned:
    """A response that reads `mi(x)` numbers the gaps as x's own model does, over more rows."""
    owners = {
        block.column: (block, other)
        for other in parts
        for block in other.spec.latent_values
        if isinstance(block, Imputed) and block.is_response
    }
    terms, columns = list(part.spec.terms), dict(part.design.columns)
    for k, block in enumerate(terms):
        if isinstance(block, NoiseFree) and not part.rows.all():
            raise FormulaError(
                f"a response with subset() cannot have {block.calls[0]}. Write mi(x) for such a "
                "column, and add bf(x | mi(sdx) ~ 1)."
            )
        if not isinstance(block, Imputed) or block.is_response:
            continue
        own, owner = owners[block.column]
        if (outside := part.rows & ~owner.rows).any():
            raise DataError(
                f"{part.spec.resp} reads mi({block.column}) in {rows(index[outside])}, which the "
                f"subset() of {block.column} leaves out. Widen that subset, or narrow the other."
            )
        terms[k] = replace(block, levels=own.levels, centres=own.centres)
        columns[f"level_{block.id}"] = owner.design[f"level_{own.id}"][part.rows[owner.rows]]
    spec, design = replace(part.spec, terms=tuple(terms)), replace(part.design, columns=columns)
    return Learned(spec, design, part.rows)


def _linked(parts: Sequence[Learned], shares_nu: bool) -> tuple[list[Response], list[Varying]]:
    """Number the blocks afresh. Those of one latent column, or with one id, become one."""
    members: dict[Any, list[tuple[int, Varying]]] = {}
    for k, part in enumerate(parts):
        for block in part.spec.varying:
            members.setdefault(_shared_key(block) or (k, block.id), []).append((k, block))
    _check_measured([same for same in members.values() if isinstance(same[0][1], NoiseFree)])
    ids: list[dict[int, int]] = [{} for _ in parts]
    aliases = [{"nu": "nu"} if shares_nu else {} for _ in parts]
    for id, same in enumerate(members.values(), 1):
        same.sort(key=lambda member: isinstance(member[1], Imputed) and not member[1].is_response)
        for k, block in same:
            ids[k][block.id] = id
            if isinstance(block, Imputed) and not block.is_response:
                aliases[k][block.dpars[0]] = f"{same[0][1].dpars[0]}_y{same[0][0] + 1}"
            if isinstance(block, NoiseFree) and k != same[0][0]:
                for dpar, other in zip(block.dpars, same[0][1].dpars, strict=True):
                    joint = f"{other}_y{same[0][0] + 1}"
                    aliases[k] |= {dpar: joint, f"mean_{dpar}": f"mean_{joint}"}
    responses = [
        Response(part.spec, f"y{k + 1}", tuple(part.design.columns), ids[k], {}, aliases[k])
        for k, part in enumerate(parts)
    ]
    blocks = []
    for same in members.values():
        own = same[:1] if isinstance(same[0][1], Imputed | NoiseFree) else same
        renamed = [block.in_joint_model(responses[k]) for k, block in own]
        blocks.append(whole := renamed[0] if len(own) == 1 else _merged(renamed))
        start = 0
        for k, block in own if len(own) > 1 else ():
            share = {block.id: (whole, slice(start, start := start + len(block.coefs)))}
            responses[k] = replace(responses[k], shares={**responses[k].shares, **share})
    return responses, blocks


def _check_measured(blocks: Sequence[Sequence[tuple[int, Any]]]) -> None:
    """A column has one set of true values, however many responses read it."""
    columns = [column for same in blocks for column in same[0][1].columns]
    if repeated := [column for column in columns if columns.count(column) > 1]:
        raise FormulaError(
            f"responses that share me({repeated[0]}, ...) need the same me() terms, in the same "
            "order. Or else write mi(x) for each such column, and add bf(x | mi(sdx) ~ 1)."
        )


def _shared_key(block: Varying) -> tuple[Any, ...] | None:
    if isinstance(block, NoiseFree):
        return block.calls, block.correlated
    if isinstance(block, Imputed):
        return "", block.column
    if isinstance(block, GroupEffects) and block.term.shared_id:
        return block.term.shared_id, block.name
    return None


def _merged(blocks: Sequence[Any]) -> Varying:
    """The effects of each response side by side, with one correlation matrix."""
    first = blocks[0]
    ways = {replace(block.term, terms=first.term.terms) for block in blocks}
    if len(ways) > 1 or any(block.levels != first.levels for block in blocks):
        raise FormulaError(f"the terms with id {first.term.shared_id} must group in the same way.")
    if type(first) is not GroupEffects or not first.tails.is_normal:
        raise FormulaError(
            f"group terms with by or dist cannot share the id {first.term.shared_id} between "
            "responses. Give each response its own id."
        )
    starts = np.cumsum([0, *(len(block.coefs) for block in blocks)]).tolist()
    shifts = [np.eye(len(b.coefs)) if b.shift is None else b.shift for b in blocks]
    return replace(
        first,
        coefs=tuple(coef for block in blocks for coef in block.coefs),
        correlated=first.term.correlated,
        estimated={
            start + m: column
            for start, block in zip(starts, blocks, strict=False)
            for m, column in block.estimated.items()
        },
        shift=None if all(b.shift is None for b in blocks) else linalg.block_diag(*shifts),
    )


def _parameters(responses: Sequence[Response]) -> list[Parameter]:
    found: dict[str, Parameter] = {}
    for response in responses:
        shared = {f"L_{id}" for id in response.shares}
        for one in (one for one in response.spec.parameters if one.name not in shared):
            name = response.joint_name(one.name)
            if one.name in response.aliases or one.targets[0].class_ in CLASSES:
                targets = tuple(replace(target, resp=None) for target in one.targets)
                found.setdefault(name, replace(one, name=name, targets=targets))
                continue
            targets = tuple(
                replace(
                    target, label=with_response(target.label, response.name), resp=response.name
                )
                for target in one.targets
            )
            if before := found.get(name):  # The sds of a shared block.
                found[name] = replace(
                    before,
                    targets=before.targets + targets,
                    size=before.size + one.size,
                    about=one.about,
                )
            else:
                about = f"{response.name}: {one.about}"
                found[name] = replace(one, name=name, about=about, targets=targets)
        for whole, _ in response.shares.values():
            if whole.correlated:
                found[f"L_{whole.id}"] = correlation_parameter(whole)
    return list(found.values())


def _design(responses: Sequence[Response], parts: Sequence[Learned], index: pd.Index) -> Design:
    """Outside its subset, a response's arrays repeat its first row, which has no weight there."""
    columns: dict[str, np.ndarray] = {}
    gaps: dict[str, np.ndarray] = {}
    counted = np.zeros(len(index), dtype=bool)
    for response, (spec, design, inside) in zip(responses, parts, strict=True):
        source = np.where(inside, inside.cumsum() - 1, 0)
        for own, values in design.columns.items():
            name, values = response.joint_name(own), values if inside.all() else values[source]
            if name not in columns:
                columns[name] = values
            elif own in {f"{x}_{id}" for x in ("Z", "Zmm") for id in response.shares}:
                columns[name] = np.concatenate([columns[name], values], axis=-1)
            elif own.startswith(("level_", "W_")):
                columns[name] = np.where(inside, values.T, columns[name].T).T
        # A response's own model says where its true values are unknown: in none of the other rows.
        for id in (block.id for block in spec.latent_values if block.is_response):
            own_gaps = {x: design[f"{x}_{id}"][source] for x in ("Z", "level", "seen", "noise")}
            own_gaps["Z"][~inside] = own_gaps["noise"][~inside] = 0
            gaps |= {response.joint_name(f"{x}_{id}"): array for x, array in own_gaps.items()}
        if not inside.all():
            columns[f"subset_{response.key}"] = inside
        counted |= inside & design.counted[source]
    return Design(index, columns | gaps | {"missing": ~counted})
