"""Gives a child process of the tests the scripted encoder and judge, and loads nothing until the child asks for one."""

import sys
from importlib import import_module
from importlib.machinery import PathFinder, SourceFileLoader


class Scripting(SourceFileLoader):
    @classmethod
    def find_spec(cls, name, path, target=None):
        if name not in ("langquant.models.encoder", "langquant.judge"):
            return None
        spec = PathFinder.find_spec(name, path)
        spec.loader = cls(name, spec.origin)
        return spec

    def exec_module(self, module):
        super().exec_module(module)
        if self.name == "langquant.judge":
            module.load = lambda progress=None: import_module("scripted_judge").load()
        else:
            module.MiniLM = import_module("scripted_encoder").ScriptedEncoder


sys.meta_path.insert(0, Scripting)
