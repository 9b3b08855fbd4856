"""`faintspot methods`: list the methods, or one method's parameters."""

from typing import Annotated, Any

from faintspot.cli.declarations import Argument


def command(
    name: Annotated[
        str | None, Argument(help="A method, to see its threshold and parameters.")
    ] = None,
) -> None:
    """List the methods, with what each is good for."""
    from faintspot.methods.table import find_method, list_methods

    if name is None:
        methods = list_methods(include_multi_frame=True)
        _print_table([(method.name, method.description) for method in methods])
        return
    method = find_method(name)
    print(f"{method.name}: {method.description}")
    rows = [("--threshold", f"{method.get_default_model().threshold:g}")] if method.ready else []
    stored = method.get_default_model().parameters if method.ready else {}
    for item in method.get_parameters().values():
        rows.append((f"--set {item.name}", _format_value(stored.get(item.name, item.default))))
    _print_table(rows)


def _format_value(value: Any) -> str:
    """Return `value` as it is written on the command line."""
    if value is None or value == ():
        return "(no default)"
    return ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value)


def _print_table(rows: list[tuple[str, str]]) -> None:
    from tabulate import tabulate

    print(tabulate(rows, tablefmt="plain", disable_numparse=True))
