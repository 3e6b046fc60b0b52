"""One subpackage per batch system. Each builds commands and parses their output; a shell runs them.

To add one, name it in `table.NAMES` and give its subpackage:

    __init__.py   SYSTEM, a `system.System`
    survey.py     a `base.Surveyor`
    control.py    a `base.Control`
    script.py     a `scripts.ScriptReader`

tests/batch/gridlet is a small one that works.
"""
