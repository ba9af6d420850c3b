"""Set-based writes on every supported database, many times faster than the ORM's.

Values are plain: JSON columns take encoded text. `rows` holds what differs between rows, and `same` what doesn't.
"""

from collections.abc import Sequence
from datetime import datetime
from functools import cache, partial
from typing import Any

from django.db.models import DateTimeField, JSONField, Model
from pydantic_core import to_json

from scheduler import db as database
from scheduler.models.base import OwnerField

Columns = dict[str, Sequence[Any]]
ROWS_PER_STATEMENT = 1000


def execute(db: Any, sql: str, params: Sequence[Any] = ()) -> Any:
    cursor = db.cursor()
    if db.vendor != "postgresql":
        params = [db.ops.adapt_datetimefield_value(p) if isinstance(p, datetime) else p for p in params]
    cursor.execute(sql, params)
    return cursor


def encode(value: Any) -> str | None:
    return None if value is None else to_json(value).decode()


def by_column(rows: Sequence[Any]) -> Columns:
    """Named tuples, turned into columns."""
    return dict(zip(rows[0]._fields, zip(*rows, strict=True), strict=True))


def insert_objects(objects: Sequence[Model]) -> None:
    """Save new model instances and give them their ids."""
    if objects:
        model = type(objects[0])
        names = [field.attname for field in model._meta.concrete_fields if not field.primary_key]
        alias = database.alias()
        for instance, pk in zip(objects, insert(model, columns_of(objects, names)), strict=True):
            instance.pk, instance._state.adding, instance._state.db = pk, False, alias


def update_objects(objects: Sequence[Model], names: Sequence[str]) -> None:
    if objects:
        update(type(objects[0]), [instance.pk for instance in objects], columns_of(objects, names))


def columns_of(objects: Sequence[Model], names: Sequence[str]) -> Columns:
    as_json = fields_of_type(type(objects[0]), JSONField)
    columns = {name: [getattr(instance, name) for instance in objects] for name in names}
    return {name: [*map(encode, values)] if name in as_json else values for name, values in columns.items()}


def insert(model: type[Model], rows: Columns, **same: Any) -> list[int]:
    """Insert rows; return their ids, in order."""
    db = database.connection()
    ids: list[int] = []
    for part in parts(rows):
        ids += WRITERS[db.vendor](db, model, part, same).insert()
    return ids


def update(
    model: type[Model], ids: Sequence[int], rows: Columns, where: dict[str, Any] | None = None, **same: Any
) -> int:
    """Update the rows that have these ids and the values in `where`; return how many did."""
    db = database.connection()
    return sum(WRITERS[db.vendor](db, model, part, same).update(where or {}) for part in parts({"id": ids, **rows}))


def parts(rows: Columns) -> list[Columns]:
    size = len(next(iter(rows.values())))
    if size <= ROWS_PER_STATEMENT:
        return [rows] if size else []
    starts = range(0, size, ROWS_PER_STATEMENT)
    return [{name: values[at : at + ROWS_PER_STATEMENT] for name, values in rows.items()} for at in starts]


@cache
def fields_of_type(model: type[Model], kind: Any) -> frozenset[str]:
    return frozenset(field.attname for field in model._meta.concrete_fields if isinstance(field, kind))


class Writer:
    """One statement. A column with the same value in every row is sent once."""

    def __init__(self, db: Any, model: type[Model], rows: Columns, same: dict[str, Any]) -> None:
        self.db, self.model, self.table = db, model, model._meta.db_table
        first = next(iter(rows))
        self.size = len(rows[first])
        self.varying = {name: v for name, v in rows.items() if name == first or v.count(v[0]) < self.size}
        self.same = {name: values[0] for name, values in rows.items() if name not in self.varying} | same
        if db.vendor != "postgresql":
            for name in fields_of_type(model, (DateTimeField, OwnerField)):
                adapt = partial(model._meta.get_field(name).get_db_prep_value, connection=db)  # type: ignore[union-attr]
                if name in self.same:
                    self.same[name] = adapt(self.same[name])
                elif name in self.varying:
                    adapted = {value: adapt(value) for value in set(self.varying[name])}
                    self.varying[name] = [adapted[value] for value in self.varying[name]]

    def source(self) -> tuple[str, list[Any]]:
        """A table `v` of the varying values, and its parameters."""
        raise NotImplementedError

    def value(self, name: str) -> str:
        return f"v.{self.db.ops.quote_name(name)}"

    def insert_statement(self, suffix: str = "") -> Any:
        names = ", ".join(map(self.db.ops.quote_name, [*self.varying, *self.same]))
        values = ", ".join([*map(self.value, self.varying), *["%s"] * len(self.same)])
        source, params = self.source()
        sql = f"INSERT INTO {self.table} ({names}) SELECT {values} FROM {source} {suffix}"
        return execute(self.db, sql, [*self.same.values(), *params])

    def insert(self) -> Sequence[int]:
        if "id" in self.varying:
            self.insert_statement()
            return self.varying["id"]
        return sorted(pk for (pk,) in self.insert_statement("RETURNING id").fetchall())

    def assignments(self, prefix: str = "") -> str:
        quote = self.db.ops.quote_name
        varying = [f"{prefix}{quote(name)} = {self.value(name)}" for name in self.varying if name != "id"]
        return ", ".join(varying + [f"{prefix}{quote(name)} = %s" for name in self.same])

    def condition(self, where: dict[str, Any]) -> str:
        return " AND ".join([f"t.id = {self.value('id')}", *(f"t.{name} = %s" for name in where)])

    def update(self, where: dict[str, Any]) -> int:
        source, params = self.source()
        sql = f"UPDATE {self.table} AS t SET {self.assignments()} FROM {source} WHERE {self.condition(where)}"
        return execute(self.db, sql, [*self.same.values(), *params, *where.values()]).rowcount


class PostgreSQLWriter(Writer):
    def source(self) -> tuple[str, list[Any]]:
        arrays = ", ".join(["json_array_elements_text(%s)"] * len(self.varying))
        names = ", ".join(map(self.db.ops.quote_name, self.varying))
        return f"ROWS FROM ({arrays}) AS v ({names})", [to_json(values).decode() for values in self.varying.values()]

    def value(self, name: str) -> str:
        field: Any = self.model._meta.get_field(name)
        return f"{super().value(name)}::{field.cast_db_type(self.db).partition('(')[0]}"


class SQLiteWriter(Writer):
    def source(self) -> tuple[str, list[Any]]:
        values = ", ".join(f"json_extract(value, '$[{i}]') AS \"{name}\"" for i, name in enumerate(self.varying))
        rows = list(zip(*self.varying.values(), strict=True))
        return f"(SELECT {values} FROM json_each(%s) LIMIT -1) AS v", [to_json(rows).decode()]


class MySQLWriter(Writer):
    def insert(self) -> Sequence[int]:
        # Only a plain VALUES list is promised consecutive ids, and MySQL has no RETURNING.
        names = ", ".join(map(self.db.ops.quote_name, [*self.varying, *self.same]))
        row = f"({', '.join(['%s'] * (len(self.varying) + len(self.same)))})"
        same = self.same.values()
        params = [value for values in zip(*self.varying.values(), strict=True) for value in (*values, *same)]
        first = execute(self.db, f"INSERT INTO {self.table} ({names}) VALUES {', '.join([row] * self.size)}", params)
        if "id" in self.varying:
            return self.varying["id"]
        (step,) = execute(self.db, "SELECT @@auto_increment_increment").fetchone()
        return range(first.lastrowid, first.lastrowid + self.size * step, step)

    def update(self, where: dict[str, Any]) -> int:
        head = ", ".join(f"%s AS `{name}`" for name in self.varying)
        rest = f" UNION ALL SELECT {', '.join(['%s'] * len(self.varying))}" * (self.size - 1)
        params = [value for row in zip(*self.varying.values(), strict=True) for value in row]
        join = f"(SELECT {head}{rest}) AS v STRAIGHT_JOIN {self.table} AS t FORCE INDEX (PRIMARY)"
        sql = f"UPDATE {join} SET {self.assignments('t.')} WHERE {self.condition(where)}"
        return execute(self.db, sql, [*params, *self.same.values(), *where.values()]).rowcount


WRITERS = {"postgresql": PostgreSQLWriter, "sqlite": SQLiteWriter, "mysql": MySQLWriter}
