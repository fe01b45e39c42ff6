"""Where a pretrained net goes in a fit: into the encoder if it is frozen, and otherwise into the network."""

from dataclasses import replace

from thinned.model import Model
from thinned.model.features import FeatureEncoder
from thinned.model.inputs import InputEncoder
from thinned.nets.pretrained import Described, Pretrained
from thinned.settings import Settings, is_auto


def with_backbone(
    pixels: InputEncoder, wanted: Pretrained, settings: Settings, previous: Model | None
) -> tuple[InputEncoder, Described | None]:
    """The encoder, and the recipe's `network`."""
    from thinned.engines.pytorch.backbone import fetch
    from thinned.engines.pytorch.devices import find_device

    augments = settings.augment is not None and len(settings.augment) > 0 and not is_auto(settings.augment)
    is_frozen = not augments if wanted.frozen is None else wanted.frozen
    if is_frozen and augments:
        raise ValueError("augment is not allowed with a frozen net, whose features are computed once: use frozen=False")
    if previous:
        before = getattr(previous.encoder, "described", previous.recipe.network)
        is_same = isinstance(before, Described) and (before.name, before.frozen) == (wanted.name, is_frozen)
        if not is_same or wanted.size not in (None, getattr(before, "size", None)):
            raise ValueError(f"network={wanted!r} is not allowed when training goes on: the model has {before!r}")
        return previous.encoder, previous.recipe.network
    find_device(str(settings.device))  # so that a missing one is refused before the work
    described, backbone = fetch(replace(wanted, frozen=is_frozen))
    if not is_frozen:
        return pixels, described
    device, n_jobs = str(settings.device), settings.n_jobs
    return FeatureEncoder(**vars(pixels), described=described, backbone=backbone, device=device, n_jobs=n_jobs), None
