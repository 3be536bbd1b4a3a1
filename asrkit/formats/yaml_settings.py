"""Settings as they are written in YAML and as KEY=VALUE. Nothing is built from a tag, so no file can run code.

YAML alone cannot tell the word `no` from false, so values stay nodes until the setting's type is known.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from asrkit.errors import AsrkitError
from asrkit.formats.lines import read_text

MOST_YAML_BYTES = 1 << 20
MOST_DEPTH = 20
MOST_VALUES = 10_000  # with each alias counted as all that it stands for
_TAG = "tag:yaml.org,2002:"
_PLAIN_TAGS = {_TAG + name for name in "map seq str int float bool null merge timestamp value".split()}
_NULLS = ("", "~", "null", "Null", "NULL")


class Given(NamedTuple):
    key: str  # as in model.width
    node: yaml.Node
    origin: str  # the file and line, or the override


class _LimitedLoader(yaml.SafeLoader):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._depth = self._values = 0
        self._sizes: dict[yaml.Node, tuple[int, int]] = {}  # each finished node's values and height

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        mark, is_alias, before = self.peek_event().start_mark, self.check_event(yaml.AliasEvent), self._values

        def require(condition: bool, problem: str) -> None:
            if not condition:
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)

        too_deep = f"it is nested deeper than the limit of {MOST_DEPTH}"
        require(self._depth < MOST_DEPTH, too_deep)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        assert node is not None
        require(node.tag in _PLAIN_TAGS, f"settings take no tags, such as {node.tag.replace(_TAG, '!!')}")
        if not is_alias:
            children = [] if isinstance(node, yaml.ScalarNode) else node.value
            children = [part for pair in children for part in pair] if isinstance(node, yaml.MappingNode) else children
            height = max((self._sizes[child][1] for child in children), default=0)
            self._sizes[node] = self._values - before + 1, height + 1
        require(node in self._sizes, "this alias is inside what it stands for")
        values, height = self._sizes[node]
        self._values = before + values
        require(self._depth + height <= MOST_DEPTH, too_deep)
        require(self._values <= MOST_VALUES, f"with its aliases, it has over the limit of {MOST_VALUES:,} values")
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """With `<<` merged. PyYAML would keep only the last of two equal keys, and so drop a section in silence."""
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.value in seen:
                problem = f"{key.value} is given twice" if isinstance(key, yaml.ScalarNode) else "a key must be a name"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        self.flatten_mapping(node)
        node.value = list({key.value: (key, value) for key, value in node.value}.values())
        return node


def _compose(text: str, origin: str, has_lines: bool) -> yaml.Node | None:
    # PyYAML refuses every tab, though only those that indent are ambiguous.
    text = re.sub(r"\S.*|(?<!.)[ \t]++$", lambda rest: rest[0].replace("\t", " "), text, flags=re.MULTILINE)
    try:
        node: yaml.Node | None = yaml.compose(text, _LimitedLoader)
    except yaml.MarkedYAMLError as error:
        line, cause = error.problem_mark.line if error.problem_mark else 0, str(error.problem)
        cause = "indent with spaces, not tabs" if "'\\t'" in cause else cause
    except yaml.reader.ReaderError as error:
        line, cause = text.count("\n", 0, error.position), error.reason
    except ValueError, OverflowError:  # from chr()
        line, cause, has_lines = 0, "a \\U escape is not a character", False
    else:
        return node
    raise AsrkitError(f"{origin}{f', line {line + 1}' * has_lines}: not valid YAML: {cause}")


def is_null(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style and node.value in _NULLS


def read_settings(path: Path, shown: str, sections: Collection[str]) -> Iterator[Given]:
    """Each setting of the known sections, and whatever else is at the top."""
    root = _compose(read_text(path, MOST_YAML_BYTES), shown, has_lines=True)
    if root is None or is_null(root):
        return
    if not isinstance(root, yaml.MappingNode):
        raise AsrkitError(
            f"{shown}, line {root.start_mark.line + 1}: expected sections such as 'training:', each with its settings"
        )
    for name, section in root.value:
        if name.value in sections and isinstance(section, yaml.MappingNode):
            for key, node in section.value:
                yield Given(f"{name.value}.{key.value}", node, f"{shown}, line {key.start_mark.line + 1}")
        elif not (name.value in sections and is_null(section)):
            yield Given(name.value, section, f"{shown}, line {name.start_mark.line + 1}")


def read_override(override: str, text_keys: Collection[str]) -> Given:
    """The value of a text setting is taken as it stands unless it is quoted, since a path may hold `#` or `: `."""
    key, _, text = (part.strip() for part in override.partition("="))
    is_verbatim = key in text_keys and not text.startswith(("'", '"'))
    node = yaml.ScalarNode(_TAG + "str", text) if is_verbatim else _compose(text, override, has_lines=False)
    if not text or node is None:
        raise AsrkitError(f"{override!r} is not KEY=VALUE, as in training.epochs=20")
    return Given(key, node, override)


def value_of(node: yaml.Node, as_words: bool) -> Any:
    """With `as_words`, every scalar is the text that was written. Otherwise 1e-3 is a number, and 010 is ten."""
    if isinstance(node, yaml.MappingNode):
        return {key.value: value_of(value, as_words) for key, value in node.value}
    if isinstance(node, yaml.SequenceNode):
        return [value_of(item, as_words) for item in node.value]
    if as_words:
        return node.value
    for number in int, float:
        with suppress(ValueError):
            return number(node.value)
    return None if is_null(node) else yaml.SafeLoader.bool_values.get(node.value.lower(), node.value)
