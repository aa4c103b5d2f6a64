"""Let the reference show the keywords that `with_keywords` adds to a function when it is loaded."""

import inspect
from pkgutil import resolve_name

import griffe


class Keywords(griffe.Extension):
    def on_function_instance(self, *, func: griffe.Function, **_: object) -> None:
        if not any(str(each.value).startswith("with_keywords(") for each in func.decorators):
            return
        loaded = resolve_name(func.path)
        func.docstring.value = loaded.__doc__
        del func.parameters["options"]
        for name, added in inspect.signature(loaded).parameters.items():
            if name not in func.parameters:
                kind, annotation = griffe.ParameterKind.keyword_only, added.annotation
                if not isinstance(annotation, str):
                    annotation = inspect.formatannotation(annotation)
                default = repr(added.default)
                func.parameters.add(
                    griffe.Parameter(name, annotation=annotation, kind=kind, default=default)
                )
