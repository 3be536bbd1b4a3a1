"""What `prep` keeps beside the sets: the lexicon, the inventories and a corpus's language model."""

import shutil
from dataclasses import dataclass, field, fields
from pathlib import Path

from asrkit.errors import AsrkitError, gathering
from asrkit.experiment import ARPA_FILE
from asrkit.formats.lines import write_lines
from asrkit.formats.tables import write_table
from asrkit.records import Corpus, Lexicon, PhoneMap, PrepOptions, Summary
from asrkit.stage_record import new_record
from asrkit.stages.fingerprints import file_digest, text_digest
from asrkit.stages.workspace import Workspace, produce
from asrkit.text.inventory import read_symbol_list
from asrkit.text.lexicon import read_lexicon, write_lexicon


@dataclass
class Lang:
    lexicon: Lexicon = field(default_factory=dict)
    phones: list[str] = field(default_factory=list)
    phone_map: PhoneMap = field(default_factory=dict)
    units: list[str] = field(default_factory=list)
    noise: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return any(getattr(self, part.name) for part in fields(self))

    def keep_the_rest(self, workspace: Workspace) -> None:
        """What comes with one set leaves the other sets' lexicon, units and scoring alone."""
        if not self.phones:
            self.phones, self.phone_map = workspace.phone_inventory, workspace.phone_map
        self.lexicon = self.lexicon or workspace.lexicon
        self.units = self.units or workspace.unit_inventory
        self.noise = self.noise or workspace.noise_markers

    def write(self, workspace: Workspace, settings: Summary) -> None:
        pronounced = (phone for entry in self.lexicon.values() for phones in entry for phone in phones)
        phones = sorted({*self.phones, *pronounced})
        lists = {workspace.phones_file: phones, workspace.units_file: self.units, workspace.noise_file: self.noise}

        def fill(directory: Path) -> Summary:
            for path, entries in lists.items():
                if entries:
                    write_lines(directory / path.name, entries)
            if self.lexicon:
                write_lexicon(directory / workspace.lexicon_file.name, self.lexicon)
            if self.phone_map:
                write_table(directory / workspace.phone_map_file.name, self.phone_map)
            return {"words": len(self.lexicon), "phones": len(phones)}

        inventories = [(self.units, self.noise)] if self.units or self.noise else []
        content = text_digest(map(repr, (self.lexicon, phones, self.phone_map, *inventories)))
        produce(workspace.lang, new_record("prep", {**settings, "content": content}, {}), fill)


def read_lang(corpus: Corpus, options: PrepOptions, problems: list[str]) -> Lang:
    lang = Lang(corpus.lexicon, corpus.phones, corpus.phone_map)
    if options.lexicon:
        with gathering(problems):
            lang.lexicon = read_lexicon(options.lexicon)
            if not lang.lexicon:
                raise AsrkitError(f"{options.lexicon} holds no pronunciations")
    with gathering(problems):
        lang.units = read_symbol_list(options.units) if options.units else []
    with gathering(problems):
        lang.noise = read_symbol_list(options.noise) if options.noise else []
    return lang


def copy_language_model(source: Path, directory: Path, settings: Summary) -> None:
    def fill(partial: Path) -> Summary:
        shutil.copyfile(source, partial / ARPA_FILE)
        return {}

    produce(directory, new_record("prep", {**settings, "content": file_digest(source)}, {}), fill)
