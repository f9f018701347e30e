"""`FILE`: as `python FILE`, but imports come from the working directory, not the file's."""

import os
import sys


def run(path: str) -> None:
    sys.modules["_toolcrib_script"] = sys.modules["__main__"]  # Keeps this module alive.
    main = sys.modules["__main__"] = type(sys)("__main__")
    main.__file__ = path
    sys.argv = [path]
    own_folder = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = ["", *(folder for folder in sys.path if folder != own_folder)]
    with open(path, encoding="utf-8-sig") as file:
        source = file.read()
    try:
        exec(compile(source, path, "exec"), vars(main))
    except Exception as error:
        frames = error.__traceback__ and error.__traceback__.tb_next  # Less this script's.
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        sys.exit(1)


if __name__ == "__main__":
    run(sys.argv[1])
