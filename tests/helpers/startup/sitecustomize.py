"""Gives a child process of the tests the scripted encoder, and loads nothing until the child asks for one."""

import sys
from importlib.machinery import PathFinder, SourceFileLoader


class Scripting(SourceFileLoader):
    @classmethod
    def find_spec(cls, name, path, target=None):
        if name != "langquant.models.encoder":
            return None
        spec = PathFinder.find_spec(name, path)
        spec.loader = cls(name, spec.origin)
        return spec

    def exec_module(self, module):
        from scripted_encoder import ScriptedEncoder

        super().exec_module(module)
        module.MiniLM = ScriptedEncoder


sys.meta_path.insert(0, Scripting)
