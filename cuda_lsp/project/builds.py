"""The workspace and the compile databases around a file."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from cuda_lsp.host.files import StatCache, is_in, shared_depth, unreadable
from cuda_lsp.model.errors import UserError
from cuda_lsp.project.database import Database
from cuda_lsp.project.layout import DatabaseLocation, Layout
from cuda_lsp.project.records import load_any_database


class Surroundings(NamedTuple):
    folders: list[str]  # those above the file, nearest first
    places: list[DatabaseLocation]
    workspace: tuple[str, ...]


class Builds:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._databases = StatCache(load_any_database)
        self._named: dict[str, DatabaseLocation] = {}
        self._found_below: dict[str, DatabaseLocation] = {}

    def around(self, path: str) -> Surroundings:
        folders = self._layout.folders_above(path)
        places = self._layout.places(folders)
        workspace = self._layout.workspace(path, folders, places)
        # A build may compile files outside its own folder.
        places += self._layout.places([root for root in self._layout.roots if root not in folders])
        others = [*self._named.values(), *self._found_below.values()]
        workspace += tuple(each.owner for each in others if not is_in(each.owner, workspace))
        every = {each.path: each for each in [*self._named.values(), *places, *self._found_below.values()]}
        return Surroundings(folders, list(every.values()), workspace)

    def use_database(self, path: str) -> list[str]:
        """Prefers it to any that is found, and returns its units."""
        try:
            units = sorted(self._databases.get(path).entries)
        except OSError as error:
            raise unreadable(path, error) from error
        self._named[path] = DatabaseLocation(path, os.path.dirname(path), True)
        return units

    def adopt(self, folder: str) -> None:
        """Its databases count from here on, for files anywhere."""
        for place in self._layout.places([folder]):
            if place.exists:  # one in a build folder stays that of the folder above
                self._found_below.setdefault(place.path, place)

    def readable_databases(self, around: Surroundings, failures: list[UserError]) -> Iterator[Database]:
        """One that is being rewritten is served from its last good copy, or else added to `failures`."""
        for place in around.places:
            if not place.exists:
                continue
            try:
                yield self._databases.get(place.path)
            except (OSError, UserError) as error:
                if earlier := self._databases.last_loaded(place.path):
                    yield earlier
                else:
                    failures.append(unreadable(place.path, error) if isinstance(error, OSError) else error)

    def all_databases(self, around: Surroundings) -> list[Database]:
        """Raises for one that cannot be read."""
        failures: list[UserError] = []
        databases = list(self.readable_databases(around, failures))
        if failures:
            raise failures[0]
        return databases

    def listed_units(self, around: Surroundings) -> set[str]:
        return {unit for database in self.readable_databases(around, []) for unit in database.entries}

    def entry_for(self, unit: str, around: Surroundings) -> tuple[Database, str] | None:
        """The database, and the unit in it whose command serves."""
        failures: list[UserError] = []
        above = {place.path for place in around.places if place.owner in around.folders}
        lenders = []
        for database in self.readable_databases(around, failures):
            if unit in database.entries:
                return database, unit
            if database.path in above:
                lenders.append(database)
        if failures:
            raise failures[0]
        offers = [(lender, neighbour) for lender in lenders if (neighbour := lender.neighbour(unit))]
        return max(offers, key=lambda offer: shared_depth(unit, offer[1]), default=None)
