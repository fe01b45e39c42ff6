"""`fit_model`: the one way from data and settings to a model."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial

import numpy as np

from thinned._support import distributed
from thinned._support.seeds import derive_seed, root_seed
from thinned._support.spill import spilling
from thinned.data import Encoder
from thinned.data.columns.rules import Rules
from thinned.data.columns.version_1 import Version1Rules
from thinned.model import Model
from thinned.nets.pretrained import Pretrained
from thinned.settings import Recipe, Settings, check, values_of
from thinned.settings.defaults import for_autoencoder, for_one_pass, may_use_ramps
from thinned.training import version_1
from thinned.training.backbones import with_backbone
from thinned.training.blending import Blend
from thinned.training.checkpoint import Checkpoint
from thinned.training.copies import find_copies, source_columns
from thinned.training.cores import Cores
from thinned.training.encoding import Data, Encoding
from thinned.training.finishing import Finisher
from thinned.training.loop import train, watching
from thinned.training.plan import Plan
from thinned.training.run import Run
from thinned.training.starts import init_from_model, read_init, stacked
from thinned.training.tasks import Reconstruction, Task
from thinned.training.validation import Scheme, given_scheme

Trainer = Callable[[Plan, Cores], tuple[Plan, Blend]]  # it may change the plan's seed


def fit_model(
    task: Task,
    data: Data,
    settings: Settings,
    *,
    previous: Model | None = None,
    one_pass: bool = False,
    trainer: Trainer | None = None,
    keep: Callable[[Model], None] = lambda _: None,
) -> Model:
    """Encode the data, choose recipes, train and blend their networks, and measure the errors.

    Parameters
    ----------
    previous : Model, optional
        Training goes on from it, with its encoders.
    one_pass : bool
        As in `partial_fit`: these rows are one chunk of many.
    trainer : callable, optional
        Trains runs of the plan in its own way, as a search does, and blends the best.
    keep : callable
        Is given the best model so far, if Ctrl-C ends the fit.
    """
    with spilling(isinstance(data.X, np.memmap)), among_ranks(settings):
        plan = _plan(task, data, settings, previous, one_pass)
        if isinstance(task, Reconstruction):
            plan = plan if plan.init or previous or one_pass else _pretrained(plan, settings)
            # A random decoder's first errors are best cut by silencing the code, and ReLUs never wake from that.
            plan = replace(plan, output_bias=plan.encoded.training.targets.mean(axis=0))
        checkpoint, cores = None, Cores.allowed(settings.n_jobs, may_use_cluster=not one_pass)
        if trainer:
            plan, blend = trainer(plan, cores)
        else:
            recipes = plan.recipes()
            plan, checkpoint = _agreed_and_resumed(plan, recipes, settings)
            blend = _train(plan, recipes, cores, checkpoint, keep)
        if isinstance(task, Reconstruction):
            return plan.model(blend)

        def train_more(more: list[Run]) -> None:
            if more:
                with watching(more, _is_verbose(plan), checkpoint) as observers:
                    train(more, cores, observers)

        return Finisher(plan, train_more, keep, settings.n_jobs).finish(blend)


def among_ranks(settings: Settings) -> AbstractContextManager[None]:
    """Within the block, a process group counts only if these settings train across it."""
    return distributed.alone(settings.local or settings.engine == "sparse")


def _plan(task: Task, data: Data, settings: Settings, previous: Model | None, one_pass: bool) -> Plan:
    values = values_of(settings)
    check(**values)
    old_settings = None if settings.checkpoint is None else version_1.stored_settings(settings.checkpoint)
    is_version_1 = old_settings is not None
    given = data = data.converted()
    rows = None
    if not is_version_1:
        data, rows = data.without_weightless_rows()
    init = None if previous or settings.init is None else read_init(settings.init)
    for_ramps = may_use_ramps(values) and not (one_pass or isinstance(task, Reconstruction))
    rules = Version1Rules() if is_version_1 else Rules(one_pass, for_ramps)
    may_find_codes = settings.preprocess and settings.network is None and not (previous or one_pass) and data.n_rows
    encoding = Encoding(task, data, settings, rules, task.outcomes(data.y) if may_find_codes else None)
    if previous:
        task.check_continues(previous.targets)
        encoder, targets, seed = previous.encoder, previous.targets, previous.seed
        encoder = encoder.extended(data.X) if isinstance(encoder, Encoder) else encoder
    else:
        encoder, targets = encoding.fit(init)
        seed = root_seed(settings.random_state)
    if isinstance(settings.network, Pretrained) and not isinstance(task, Reconstruction):
        encoder, values["network"] = with_backbone(encoder, settings.network, settings, previous)
    encoded = encoding.apply(encoder, targets)
    is_own_encoder = isinstance(encoder, Encoder) and not previous and not (init and encoder is init.encoder)
    encode_again = partial(encoding.again, targets) if is_own_encoder else None

    scheme = None if one_pass else given_scheme(task, given, rows, encoded, settings.cv)
    if scheme is None and encoded.validation is not None:
        scheme = Scheme("validation set")
    elif scheme is None:
        copies = None if one_pass or is_version_1 else find_copies(encoded.training, source_columns(encoder))
        scheme = Scheme(groups=copies)
    if isinstance(task, Reconstruction):
        values = for_autoencoder(
            values, has_layers=settings.init is not None or (bool(previous) and settings.warm_start)
        )
    if one_pass:
        values = for_one_pass(values)
    init = init and init.suited_to(targets)
    return Plan(values, encoded, targets, seed, init, previous, one_pass, old_settings, encode_again, scheme, rows)


def _agreed_and_resumed(plan: Plan, recipes: list[Recipe], settings: Settings) -> tuple[Plan, Checkpoint | None]:
    """With the seed of the first rank, or of the checkpoint."""
    if distributed.n_ranks() > 1:
        distributed.check_same_fit(plan.digests() | recipes[0].to_json() | {"device": None})  # each has its own device
        plan = plan.with_seed(distributed.from_first_rank(plan.seed))
    if not settings.checkpoint:
        return plan, None
    identity = _identity(recipes) | {"random_state": None if settings.random_state is None else plan.seed}
    checkpoint = Checkpoint(
        settings.checkpoint, identity, plan.digests(), plan.seed, plan.version_1_settings is not None
    )
    return plan.with_seed(checkpoint.seed), checkpoint


def _train(
    plan: Plan, recipes: list[Recipe], cores: Cores, checkpoint: Checkpoint | None, keep: Callable[[Model], None]
) -> Blend:
    contenders = [plan.runs(recipe, part) for part, recipe in enumerate(recipes)]
    everything = [run for runs in contenders for run in runs]
    try:
        with watching(everything, _is_verbose(plan), checkpoint) as observers:
            train_these = partial(train, cores=cores, observers=observers)
            if plan.version_1_settings is None:
                train_these(everything)
            else:
                contenders = [version_1.winner(contenders, train_these)]
        return plan.blend(contenders)
    except KeyboardInterrupt:
        if so_far := plan.blend_so_far(contenders):
            keep(plan.model_so_far(so_far))
        raise


def _is_verbose(plan: Plan) -> bool:
    return bool(plan.settings["verbose"]) and distributed.rank() == 0


def _identity(recipes: list[Recipe]) -> dict[str, object]:
    """The settings by which a checkpoint knows its fit. Where the recipes differ, it has all their values."""
    described = [recipe.to_json() for recipe in recipes]
    identity = {name: [each[name] for each in described] for name in described[0]}
    agreed = {name: values[0] for name, values in identity.items() if values.count(values[0]) == len(values)}
    return identity | agreed | {"ranks": distributed.n_ranks()}


def _pretrained(plan: Plan, settings: Settings) -> Plan:
    """With all but the last of an autoencoder's hidden layers trained, each to rebuild the code below it."""
    recipe, training = plan.recipes()[0], plan.encoded.training
    bare = replace(Settings(**values_of(settings)), preprocess=None, column_types=None, knots="auto")
    codes, stack = training.X, []
    for level, size in enumerate(recipe.hidden_layer_sizes[:-1]):
        own = replace(
            bare,
            hidden_layer_sizes=(size,),
            dropout=recipe.dropout[level],
            learning_rate_init=(recipe.learning_rate_init[level], recipe.learning_rate_init[-1]),
            checkpoint=settings.checkpoint and f"{settings.checkpoint}.layer{level}",
            random_state=None if settings.random_state is None else derive_seed(plan.seed, "layer", level),
        )
        layer = fit_model(Reconstruction(), Data(codes, None, training.weights), own)
        codes = layer.networks[0].activations(codes, layer=-1)
        stack.append(init_from_model(layer, is_autoencoder=True))
    return replace(plan, init=stacked(stack)) if stack else plan
