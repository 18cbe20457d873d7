"""The public call for photos."""

import io
from collections.abc import Callable, Generator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TypedDict, Unpack, overload

import numpy as np
from PIL import Image

from derain_core import jobs
from derain_core.api.arguments import (
    Mask,
    cluster_at,
    for_workers,
    has_result,
    is_tensor_or_floats,
    optional_path,
    read_mask,
    readable,
    to_output,
    to_picture,
)
from derain_core.batch import Rest, complete, run_batch
from derain_core.cluster import Cluster
from derain_core.errors import DerainError
from derain_core.jobs.photo import Masks, restored_photo
from derain_core.media.atomic import check_output
from derain_core.media.faults import check_input
from derain_core.media.file_objects import check_distinct, name_of, spooled_output
from derain_core.media.folder_plan import plan_photos
from derain_core.media.folders import is_folder, names_a_folder
from derain_core.media.photo import PHOTO_FORMATS, Photo
from derain_core.media.photo_reader import Picture, file_of
from derain_core.media.photo_writer import to_image, write_photo
from derain_core.photo.settings import PhotoSettings

if TYPE_CHECKING:
    from torch import Tensor

    from derain_core.photo.pipeline import PhotoDerainer

type Source = str | Picture | BinaryIO | Tensor


class Options(TypedDict, total=False):
    keep: Mask | None
    erase: Mask | None
    rain_layer: str | Path | None
    device: str | None
    weights: str | Path | None
    prior: str | None
    overwrite: bool
    resume: bool
    progress: bool
    ray: str | None


@overload
def derain_photo[Kind: (np.ndarray, Tensor, BinaryIO)](  # these come back as they went in
    source: Kind, output: None = None, settings: PhotoSettings | None = None, **_: Unpack[Options]
) -> Kind: ...
@overload
def derain_photo(
    source: str | Path | Image.Image, output: None = None, settings: PhotoSettings | None = None, **_: Unpack[Options]
) -> Image.Image: ...
@overload
def derain_photo(
    source: Source, output: str | Path, settings: PhotoSettings | None = None, **_: Unpack[Options]
) -> Path: ...
@overload
def derain_photo(
    source: Source, output: BinaryIO, settings: PhotoSettings | None = None, **_: Unpack[Options]
) -> BinaryIO: ...
def derain_photo(
    source: Source,
    output: str | Path | BinaryIO | None = None,
    settings: PhotoSettings | None = None,
    *,
    keep: Mask | None = None,
    erase: Mask | None = None,
    rain_layer: str | Path | None = None,
    device: str | None = None,
    weights: str | Path | None = None,
    prior: str | None = None,
    overwrite: bool = False,
    resume: bool = False,
    progress: bool = False,
    ray: str | None = None,
) -> "Picture | BinaryIO | Tensor":
    """Takes the rain out of a photo file, a folder of them, a binary file object, a Pillow image, an array or a tensor.

    Returns the path or the file object written. With no `output`, an array or a tensor comes back in its own shape
    and type, a file object as a PNG in a `BytesIO`, and all else as a Pillow image. "-" is standard input or output.
    `keep` and `erase` are masks, white where they apply. `rain_layer` is a file for what was removed; for a folder of
    photos, a folder. `ray` is a Ray cluster's address, or "local".
    """
    masks = {name: read_mask(mask, name) for name, mask in (("keep", keep), ("erase", erase)) if mask is not None}
    settings = settings or PhotoSettings()
    if is_tensor_or_floats(source):
        from derain_core.api import tensors

        if output is None:
            if rain_layer is not None or ray is not None:
                raise DerainError("with floats or a tensor, rain_layer and ray need an output")
            load = partial(jobs.photo_derainer, device or tensors.gpu_of(source), weights, prior)
            return tensors.derain(source, lambda photo: load().restore(photo, settings), masks)
        source = tensors.to_levels(source)
    picture, layer = to_picture(source, "source"), optional_path(rain_layer, "rain_layer")
    target = to_output(output) if output is not None else None if isinstance(picture, Picture) else io.BytesIO()
    if ray is not None:
        weights, prior = for_workers(weights), for_workers(prior)
    job = PhotoJob(partial(jobs.photo_derainer, device, weights, prior), settings, masks, overwrite)
    if isinstance(picture, Path) and isinstance(target, Path):
        as_folder = isinstance(output, str) and names_a_folder(output)
        with cluster_at(ray, device, target) as cluster:
            return _between_paths(job, picture, target, as_folder, layer, resume, progress, cluster)
    if ray is not None:
        raise DerainError("ray needs a path as the source and as the output")
    for each in (target, layer):
        check_distinct(file_of(picture) if isinstance(picture, Picture) else picture, each)
    if isinstance(target, Path) and resume and has_result(None, target):
        return target
    with ExitStack() as stack:
        opened = stack.enter_context(readable(picture))
        if target is None:
            result = complete(job.restored(opened, None, layer))
            return result.channels().reshape(picture.shape) if isinstance(picture, np.ndarray) else to_image(result)
        path = target if isinstance(target, Path) else stack.enter_context(spooled_output(target, _suffix_for(target)))
        job.run(opened, path, layer)
    if output is None and isinstance(target, io.BytesIO):
        target.seek(0)
    return target


@dataclass(frozen=True)
class PhotoJob:
    """What a call does to each of its photos. It can be sent to a worker."""

    load: Callable[[], "PhotoDerainer"]
    settings: PhotoSettings
    masks: Masks
    overwrite: bool

    def restored(self, picture: Picture, path: Path | None, layer: Path | None) -> Generator[float, None, Photo]:
        return restored_photo(
            picture, path, self.load, self.settings, masks=self.masks, rain_layer=layer, overwrite=self.overwrite
        )

    def prepare(self, picture: Picture, path: Path, layer: Path | None) -> Generator[float, None, Rest]:
        """Returns the call that writes the result."""
        return partial(write_photo, (yield from self.restored(picture, path, layer)), path, self.overwrite)

    def run(self, picture: Picture, path: Path, layer: Path | None) -> None:
        complete(self.prepare(picture, path, layer))()

    def run_on(self, cluster: Cluster, file: Path, path: Path, layer: Path | None) -> None:
        check_input(file)
        for target in filter(None, (path, layer)):
            check_output(target, self.overwrite, file)
        # The outputs were free, so whatever a second try finds there is the lost worker's.
        paths = file.absolute(), path.absolute(), layer and layer.absolute()
        cluster.submit(partial(self.run, *paths), file, partial(replace(self, overwrite=True).run, *paths)).result()


def _between_paths(
    job: PhotoJob,
    source: Path,
    home: Path,
    as_folder: bool,
    layers: Path | None,
    resume: bool,
    progress: bool,
    cluster: Cluster | None,
) -> Path:
    in_folder = is_folder(source)

    def restore(file: Path, path: Path) -> Generator[float, None, Rest | None]:
        layer = layers / path.relative_to(home) if in_folder and layers else layers
        if cluster is None:
            return (yield from job.prepare(file, path, layer))
        job.run_on(cluster, file, path, layer)
        return None

    def is_done(file: Path, path: Path) -> bool:
        return resume and has_result(file, path)

    if in_folder:
        plan = plan_photos(source, f"{home}/" if as_folder else home, layers)
        run_batch(*plan, restore, is_done, progress, cluster)
        return home
    path = home / f"{source.stem}.png" if as_folder or is_folder(home) else home
    if not is_done(source, path) and (rest := complete(restore(source, path))):
        rest()
    return path


def _suffix_for(file: BinaryIO) -> str:
    """That of its name, if it has one that is a photo's."""
    return suffix if (suffix := name_of(file).suffix).lower() in PHOTO_FORMATS else ".png"
