import re

from jobferry.batch import scripts
from jobferry.model.script import JOB_NAME, Diversion, Script, late

SUFFIXES = (".gl",)
MARK = re.compile(r"^#GL", re.MULTILINE)
BATCH_ID = re.compile("GL_JOB_ID")
REQUEUE = None


def read(source):
    lines = scripts.directive_lines(source, MARK, None, continued=False)
    settings = scripts.Settings(source, (scripts.Setting(number, *line.split()) for number, line in lines))
    script = Script("gridlet", source.text, 1, stdout=Diversion(f"{JOB_NAME}.o{late('${GL_JOB_ID}')}"))
    return [scripts.Reading(script, ("/bin/sh", source.name), settings.take("-N") or source.name)]
