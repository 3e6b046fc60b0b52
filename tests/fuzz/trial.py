"""Trying one text on one parser."""

import contextlib
import io
import signal
import traceback
from pathlib import Path

from jobferry.model.errors import JobferryError


class HangError(BaseException):
    pass


def _give_up(number, frame):
    raise HangError


def fault_of(target, text, folder, most_cpu_s):
    """What went wrong and where; None if the text was read or refused. CPU time does not count a busy machine."""
    signal.signal(signal.SIGVTALRM, _give_up)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, most_cpu_s)
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                target.read(text, folder)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    except JobferryError:
        pass
    except (Exception, HangError) as error:
        frames = traceback.extract_tb(error.__traceback__)
        last = ([frame for frame in frames if "jobferry" in Path(frame.filename).parts[-4:]] or frames)[-1]
        return f"{type(error).__name__} at {'/'.join(Path(last.filename).parts[-2:])}:{last.lineno}"
    return None
