"""What the paths given to `check` stand for: units to compile, and expectations that must be reached."""

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase

from cuda_lsp.host.files import read_source
from cuda_lsp.model.binary import Place
from cuda_lsp.model.errors import UserError
from cuda_lsp.settings import ExpectRule
from cuda_lsp.syntax.annotations import annotations, may_be_annotated
from cuda_lsp.syntax.outline import outline
from cuda_lsp.workspace.workspace import Workspace

type Expectation = Place | ExpectRule  # a comment by its line, or a rule of `.cuda-lsp.toml`


class Scope:
    def __init__(self, workspace: Workspace, paths: Sequence[str]) -> None:
        project = self._project = workspace.project
        self.units: set[str] = set()
        self.headers: list[str] = []  # those that were named
        self.sources: set[str] = set()  # every comment in these counts
        self.takes_in_headers = False  # so does any in a file that a unit reads
        self._configs: set[str] = set()
        unlisted: set[str] = set()
        for given in paths:
            path = workspace.real_path(given)
            if os.path.isdir(path):
                contents = project.units.contents(path)
                units = contents.units
                unlisted.update(contents.unlisted)
                self.sources.update(contents.sources)
                self._configs.update(contents.configs)
            elif path.endswith(".json"):
                units, self.takes_in_headers = project.builds.use_database(path), True
            elif os.path.isfile(path) and not project.units.is_unit(path):
                self.headers.append(path)
                self.sources.add(path)
                continue
            else:
                units = [path]
            if not units:
                raise UserError(f"{given} holds no CUDA unit.")
            self.units.update(units)
        # A database can be out of date, or be only the last of several that a build wrote to one place.
        self.units.update(filter(self._is_held_to_something, unlisted))
        self.unlisted = sorted(unlisted - self.units)

    def expectations(self) -> list[Expectation]:
        """A rule need only match where all the units below its file are in scope."""
        comments = [each for file in sorted(self.sources) for each in expectations_in(file)]
        near = {os.path.dirname(unit): unit for unit in self.units}.values()
        rules = {
            rule for path in (*near, *self._configs) for rule in self._project.policy_for(path).expectations
        }
        whole = {
            source
            for source in {rule.source for rule in rules}
            if source in self._configs
            or self.units.issuperset(self._project.units.contents(os.path.dirname(source)).units)
        }
        return [*comments, *sorted((each for each in rules if each.source in whole), key=repr)]

    def _is_held_to_something(self, path: str) -> bool:
        rules = self._project.policy_for(path).expectations
        definitions = outline(read_source(path) or "").definitions if rules else ()
        # Scopes and template arguments are known only after a compile.
        patterns = [rule.kernel.partition("<")[0].rpartition("::")[2] for rule in rules]
        is_named = any(
            fnmatchcase(each.name, name) for each in definitions if each.is_kernel for name in patterns
        )
        return is_named or bool(expectations_in(path))


def expectations_in(file: str) -> list[Place]:
    text = read_source(file) or ""
    found = annotations(outline(text)) if may_be_annotated(text) else ()
    return [Place(file, each.line) for each in found if each.verb not in ("allow", "block")]
