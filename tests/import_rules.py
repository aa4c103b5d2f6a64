"""A contract for import-linter: a private module is imported only inside its own package."""

from importlinter import Contract, ContractCheck, fields, output


class PrivateModules(Contract):
    roots = fields.SetField(subfield=fields.StringField())
    shared = fields.SetField(subfield=fields.StringField())

    def check(self, graph, verbose):
        private = {
            module
            for root in self.roots
            for module in graph.find_descendants(root) - self.shared
            if module.rpartition(".")[2].startswith("_")
        }
        intrusions = sorted(
            (importer, inner)
            for module in private
            for inner in {module, *graph.find_descendants(module)}
            for importer in graph.find_modules_that_directly_import(inner)
            if not f"{importer}.".startswith(f"{module.rpartition('.')[0]}.")
        )
        return ContractCheck(kept=not intrusions, metadata={"intrusions": intrusions})

    def render_broken_contract(self, check):
        for importer, module in check.metadata["intrusions"]:
            output.print_error(f"{importer} -> {module}", bold=False)
