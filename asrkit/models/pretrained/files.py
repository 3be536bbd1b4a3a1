"""Finding a published model's files, in a directory or on the Hugging Face Hub. No code is ever fetched."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import msgspec
lazy from huggingface_hub import constants, errors, hf_hub_download, model_info

from asrkit.console import inform
from asrkit.errors import AsrkitError
from asrkit.models.pretrained.architecture import Shape, read_json, read_shape

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_WITH_LANGUAGE = re.compile(r"(.{2,}):([\w-]+)")  # as in facebook/mms-1b-all:fra
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")
_AUDIO_SETTINGS = ("preprocessor_config.json", "processor_config.json")
_VOCABULARIES = ("vocab.json", "tokenizer.json")
_SETTINGS = ("config.json", *_AUDIO_SETTINGS, *_VOCABULARIES, "tokenizer_config.json", "added_tokens.json")


@dataclass(frozen=True)
class PublishedFiles:
    name: str  # as the user gave it
    directory: Path
    language: str | None
    shape: Shape
    weights: list[Path]  # an adapter's come last
    is_from_hub: bool

    @property
    def identifying(self) -> list[Path]:
        """The files that tell it from other models. The Hub's directory is named by its commit, so weights need not."""
        settings = [path for name in _SETTINGS if (path := self.directory / name).exists()]
        return settings if self.is_from_hub else settings + self.weights


class _Index(msgspec.Struct):
    weight_map: dict[str, str] = {}  # each tensor's file


def _weight_names(directory: Path, language: str | None, get: Callable[[str], bool]) -> list[str]:
    """Empty if some are missing. `get` fetches a file if it can, and says whether it is there."""
    adapters = [f"adapter.{language}.safetensors", f"adapter.{language}.bin"]
    adapter = next(filter(get, adapters), None) if language else None
    if (language and not adapter) or not (first := next(filter(get, _WEIGHTS), None)):
        return []
    shards = read_json(directory / first, _Index).weight_map.values() if first.endswith(".json") else [first]
    names = sorted({Path(shard).name for shard in shards})  # only the name, so that none leads out of the directory
    return [*names, *filter(None, [adapter])] if all(map(get, names)) else []


def _files_in(name: str, directory: Path, language: str | None, is_from_hub: bool) -> PublishedFiles:
    shape = read_shape(directory, name)
    if not (names := _weight_names(directory, language, lambda file: (directory / file).is_file())):
        lacks = f"weights, or an adapter for the language {language}" if language else "weights (model.safetensors)"
        raise AsrkitError(f"{name} lacks {lacks}")
    return PublishedFiles(name, directory, language, shape, [directory / file for file in names], is_from_hub)


def _cached(repository: str, language: str | None, needs_head: bool) -> Path | None:
    """A model that is all here is used without asking the Hub, so results hold still and no network is needed.

    The cache's layout is documented, and the library's own look-up would import its HTTP client.
    """
    folder = Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")
    if not (branch := folder / "refs" / "main").is_file():
        return None
    directory = folder / "snapshots" / branch.read_text(encoding="utf-8")

    def is_here(file: str) -> bool:
        return (directory / file).is_file()

    has_settings = any(map(is_here, _AUDIO_SETTINGS)) and (any(map(is_here, _VOCABULARIES)) or not needs_head)
    return (
        directory if is_here("config.json") and has_settings and _weight_names(directory, language, is_here) else None
    )


def _download(repository: str, language: str | None) -> Path:
    listed = {file.rfilename: file.size for file in model_info(repository, files_metadata=True).siblings or ()}
    if "config.json" not in listed:
        raise AsrkitError(f"{repository} has no config.json, so it is not in the format that transformers writes")
    directory = Path(hf_hub_download(repository, "config.json")).parent
    read_shape(directory, repository)  # before gigabytes are fetched in vain

    def get(file: str) -> bool:
        if file in listed and file not in _SETTINGS and not (directory / file).exists():
            size = f" ({byte_count / 1e6:,.0f} MB)" if (byte_count := listed[file]) else ""
            inform(f"Downloading {file} of {repository}{size}, once.")
        return file in listed and bool(hf_hub_download(repository, file, revision=directory.name))

    for file in _SETTINGS:
        get(file)
    _weight_names(directory, language, get)
    return directory


def _cause(error: BaseException) -> str:
    if isinstance(error, errors.OfflineModeIsEnabled):
        return "it is not in the cache, and HF_HUB_OFFLINE is set"
    if isinstance(error, errors.GatedRepoError):
        return "it is gated: accept its terms on its page, and set HF_TOKEN"
    if isinstance(error, errors.RepositoryNotFoundError):
        return "there is no such directory, and the Hub has no such model (a private one needs HF_TOKEN)"
    if isinstance(error, errors.HfHubHTTPError):
        return f"the Hub answered {error.response.status_code} {error.response.reason_phrase}"
    if isinstance(error, errors.HFValidationError) or getattr(error, "filename", None):
        return str(error)
    return f"it is not in the cache, and downloading it failed ({error or type(error).__name__})"


def find_published(wanted: str, needs_head: bool = True) -> PublishedFiles | None:
    """`wanted` is a directory or a Hub id, perhaps with `:language`. None if it has the look of neither."""
    with_language = None if Path(wanted).exists() else _WITH_LANGUAGE.fullmatch(wanted)
    source, language = with_language.groups() if with_language else (wanted, None)
    directory = Path(os.path.expanduser(source))  # noqa: PTH111 (Path's raises with no home)
    if (directory / "config.json").is_file():
        return _files_in(wanted, directory.resolve(), language, is_from_hub=False)
    if not _HUB_ID.fullmatch(source) or directory.exists():
        return None
    try:
        cached = _cached(source, language, needs_head)
        if not cached and directory.parent.is_dir():  # a mistyped path is no business of the Hub's
            return None
        directory = cached or _download(source, language)
    except AsrkitError:
        raise
    except Exception as error:  # the Hub's client lets its HTTP library's errors through, and that library varies
        raise AsrkitError(f"cannot get the model {source}: {_cause(error)}") from error
    return _files_in(wanted, directory.resolve(), language, is_from_hub=True)
