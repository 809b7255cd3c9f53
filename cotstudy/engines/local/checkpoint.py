"""A model's files, and all that can be known of it without loading its weights."""

import copy
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import huggingface_hub as hub
import torch
import transformers
from tokenizers import Encoding
from transformers.modeling_utils import load_state_dict

from cotstudy.engines.identity import WEIGHT_FILES, fingerprint
from cotstudy.engines.local.checks import check_config, check_files, check_keys
from cotstudy.engines.settings import EngineSettings
from cotstudy.errors import StudyError, first_line

SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken", "*.py"]
TOKENIZER_FILES = ["tokenizer.json", "tokenizer.model"]
CONTEXT_KEYS = ["max_position_embeddings", "max_seq_len", "seq_length", "max_target_positions"]


class Checkpoint:
    """A Hub model or a folder.

    A downloaded model does not touch the network, provided that it has one of TOKENIZER_FILES.
    """

    def __init__(
        self, name: str, revision: str | None = None, settings: EngineSettings | None = None
    ) -> None:
        """Read a model's config and tokenizer, from a folder or the Hub, but not its weights.

        Raise `StudyError` if the model cannot be found or read, or is of an unsupported kind.
        """
        settings = settings or EngineSettings()
        self.name = name
        self.trust_code = settings.trust_remote_code
        self._pinned_fingerprints = settings.pinned_fingerprints
        self.is_folder = Path(name).is_dir()
        with self._explain_errors():
            self.folder = Path(name) if self.is_folder else self._find_snapshot(revision)
            self.revision = None if self.is_folder else self.folder.name
            check_files(name, self.folder, settings)
            self.config = self._from_pretrained(transformers.AutoConfig)
            check_config(name, self.config)
            self.tokenizer = self._from_pretrained(transformers.AutoTokenizer)
            self._read_eos_tokens()
        if not hasattr(self.tokenizer, "backend_tokenizer"):
            raise StudyError(f"Model {name} has no tokenizer that the tokenizers library can run.")

    def encoding(self, text: str, special_tokens: bool = True) -> Encoding:
        """Tokenize a text, with offsets. Special tokens are added only if it lacks them."""
        should_add = special_tokens and self.adds_special_tokens(text)
        return self.tokenizer(text, add_special_tokens=should_add, verbose=False).encodings[0]

    def encode(self, text: str, special_tokens: bool = True) -> list[int]:
        return self.encoding(text, special_tokens).ids

    def adds_special_tokens(self, text: str) -> bool:
        """Tell whether the tokenizer has special tokens to add to this text.

        A text that begins with the start token is taken to have all of them already.
        """
        start_token = self.tokenizer.bos_token
        if start_token and text.startswith(start_token):
            return False
        return self.tokenizer.num_special_tokens_to_add() > 0

    @property
    def context(self) -> int | None:
        """The model's context length in tokens, if its config gives one under a known key."""
        config = self.config.get_text_config()
        for key in CONTEXT_KEYS:
            if length := getattr(config, key, None):
                return length
        return None

    @property
    def generation_config(self) -> dict[str, Any]:
        """The publisher's generation_config.json, or {} if the model has none."""
        with self._explain_errors():
            return self._read_json("generation_config.json")

    def build_untrained(self, dtype: str) -> Any:
        """Build the model that the config describes, without the checkpoint's weights."""
        with self._explain_errors():
            return transformers.AutoModelForCausalLM.from_config(
                copy.deepcopy(self.config), dtype=dtype, trust_remote_code=self.trust_code
            )

    @cached_property
    def skeleton(self) -> Any:
        """The model on the meta device, which has its layers and shapes but takes no memory.

        It is built in bfloat16 whatever the checkpoint's dtype. That lets a caller see which of its
        buffers follow the weights' dtype, and so would be rounded in a 16-bit model.
        """
        with torch.device("meta"):
            return self.build_untrained("bfloat16")

    @cached_property
    def parameters(self) -> int:
        return self.skeleton.num_parameters()

    def files(self, patterns: list[str]) -> list[Path]:
        return [path for pattern in patterns for path in self.folder.glob(pattern)]

    @property
    def weight_files(self) -> list[Path]:
        """The downloaded weight files, in the first of the formats that is present."""
        for pattern in WEIGHT_FILES:
            if paths := self.files([pattern]):
                return paths
        return []

    @cached_property
    def fingerprint(self) -> str:
        """A name for these exact weights: the Hub commit, or a hash of the folder's files."""
        return self.revision or fingerprint(self.folder, self._pinned_fingerprints)

    @property
    def saved_dtype(self) -> str:
        """The weights' dtype if all are float16 or all are bfloat16, and otherwise "float32".

        That holds a mix of those three dtypes exactly, but rounds float64 weights. Until the
        weights are downloaded, this is the dtype that the config declares, or else "float32".
        """
        if not self.has_weights_on_disk:
            return str(self.config.dtype or torch.float32).removeprefix("torch.")
        dtypes = self.saved_dtypes
        if dtypes == {"float16"}:
            return "float16"
        if dtypes == {"bfloat16"}:
            return "bfloat16"
        return "float32"

    @property
    def saved_dtypes(self) -> set[str]:
        """The names of the dtypes that occur among the downloaded weights."""
        with self._explain_errors():
            return {
                str(tensor.dtype).removeprefix("torch.")
                for path in self.weight_files
                for name, tensor in load_state_dict(str(path), map_location="meta").items()
                if name.endswith("weight")
            }

    @property
    def has_weights_on_disk(self) -> bool:
        """Whether all weights are on disk: every shard of an index, or one unsharded file."""
        for index in self.folder.glob("*.index.json"):
            shards = json.loads(index.read_bytes()).get("weight_map", {}).values()
            if shards and all((self.folder / shard).exists() for shard in shards):
                return True
        # For example, the pattern "model*.safetensors" gives "model.safetensors".
        unsharded_names = [pattern.replace("*", "") for pattern in WEIGHT_FILES]
        return any((self.folder / name).exists() for name in unsharded_names)

    @cached_property
    def downloads(self) -> dict[str, int]:
        """The weight files still to fetch, with their sizes in bytes.

        Only one format is fetched: the first of WEIGHT_FILES that the Hub has. It raises
        `StudyError` if the model has weights neither on disk nor on the Hub.
        """
        if self.has_weights_on_disk:
            return {}
        hub_patterns = [] if self.is_folder else WEIGHT_FILES  # a folder has nothing to fetch
        for pattern in hub_patterns:
            with self._explain_errors():
                files = hub.snapshot_download(
                    self.name, revision=self.revision, allow_patterns=pattern, dry_run=True
                )
            if files:
                return {file.filename: file.file_size or 0 for file in files if file.will_download}
        raise StudyError(f"Model {self.name} has no weights ({' or '.join(WEIGHT_FILES)}).")

    def download(self) -> None:
        """Fetch the weights from the Hub, unless they are on disk already."""
        if self.has_weights_on_disk:
            return
        with self._explain_errors():
            self._fetch_small_files(self.revision)  # another program may have cached only some
            self._read_eos_tokens()
            for filename in self.downloads:
                hub.hf_hub_download(self.name, filename, revision=self.revision)

    def load_model(self, dtype: str) -> Any:
        """Load the stock transformers model for inference, and check that its weights match."""
        self.download()
        with self._explain_errors():
            model, report = self._from_pretrained(
                transformers.AutoModelForCausalLM, dtype=dtype, output_loading_info=True
            )
        check_keys(self.name, model, report["missing_keys"], report["unexpected_keys"])
        return model.eval().requires_grad_(False)

    def _find_snapshot(self, revision: str | None) -> Path:
        """Return a Hub model's folder in the cache, fetching its config and tokenizer if needed."""
        if self.name.startswith((".", "/", "~")):
            raise StudyError(f"Model {self.name}: there is no such folder.")
        cached_config = hub.try_to_load_from_cache(self.name, "config.json", revision=revision)
        if isinstance(cached_config, str):
            folder = Path(cached_config).parent
            if any((folder / filename).exists() for filename in TOKENIZER_FILES):
                return folder
        # Fetch config.json alone first, since a single download gives the clearest errors. The
        # other files are then fetched from the same commit.
        config = hub.hf_hub_download(self.name, "config.json", revision=revision)
        commit = Path(config).parent.name
        return self._fetch_small_files(commit)

    def _fetch_small_files(self, revision: str | None) -> Path:
        """Download the config, the tokenizer and any code, and return the folder that has them."""
        # The pattern "*/*" leaves out all subfolders.
        folder = hub.snapshot_download(
            self.name, revision=revision, allow_patterns=SMALL_FILES, ignore_patterns="*/*"
        )
        return Path(folder)

    def _from_pretrained(self, auto_class: Any, **options: Any) -> Any:
        return auto_class.from_pretrained(self.folder, trust_remote_code=self.trust_code, **options)

    def _read_eos_tokens(self) -> None:
        """Set `eos_tokens`, the tokens that end a reply, and its subset `eos_only_in_config`.

        They come from the tokenizer and from generation_config.json. If that file lists none,
        config.json is used in its place. The extra tokens that config.json then contributes are
        `eos_only_in_config`, which the backend puts into its cache keys.
        """
        tokenizer_eos = {self.tokenizer.eos_token_id} - {None}
        config = self._read_json("config.json")
        generation_eos = _eos_tokens(self._read_json("generation_config.json"))
        config_eos = _eos_tokens(config) or _eos_tokens(config.get("text_config") or {})
        self.eos_only_in_config = set() if generation_eos else config_eos - tokenizer_eos
        self.eos_tokens = frozenset(tokenizer_eos | generation_eos | self.eos_only_in_config)

    def _read_json(self, filename: str) -> dict[str, Any]:
        path = self.folder / filename
        return json.loads(path.read_bytes()) if path.exists() else {}

    @contextmanager
    def _explain_errors(self) -> Iterator[None]:
        """Turn any error in fetching or reading the model into a `StudyError` that names it."""
        try:
            yield
        except StudyError:
            raise
        except hub.errors.GatedRepoError as error:
            raise StudyError(
                f"Model {self.name} is gated. Accept its terms on its Hub page, "
                "then log in with `hf auth login`."
            ) from error
        except (hub.errors.HfHubHTTPError, hub.errors.LocalEntryNotFoundError) as error:
            raise StudyError(
                f"Model {self.name} is not a folder, and was not found on the Hugging Face Hub. "
                f"Check its spelling and your connection. ({first_line(error)})"
            ) from error
        except Exception as error:  # each library raises its own type for a broken file
            raise StudyError(f"Model {self.name} cannot be read: {first_line(error)}") from error


def _eos_tokens(config: dict[str, Any]) -> set[int]:
    """Return a config's `eos_token_id` as a set, whether it is one id, a list or missing."""
    token_ids = config.get("eos_token_id")
    return {token_ids} if isinstance(token_ids, int) else set(token_ids or ())
