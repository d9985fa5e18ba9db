"""Writing a file whole or not at all."""

import os
import shutil
import threading
from pathlib import Path


def replace_file(target: Path, data: bytes) -> None:
    unfinished = target.with_name(f".pypto-{os.getpid()}-{threading.get_ident()}.partial")
    try:
        unfinished.write_bytes(data)
        if target.exists():
            shutil.copymode(target, unfinished)
        unfinished.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from None
    finally:
        unfinished.unlink(missing_ok=True)
