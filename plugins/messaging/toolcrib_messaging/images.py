"""Reading a file only if it is an image that LinkedIn takes."""

from io import BytesIO
from pathlib import Path

from PIL import Image, UnidentifiedImageError

from toolcrib import ToolError
from toolcrib.support import open_to_read

_MOST_BYTES = 50_000_000
_PIXEL_LIMIT = 36_152_320
_MOST_FRAMES = 250


def read_image(path: Path) -> bytes:
    if not path.is_file():
        raise _refused(path, "is not a file")
    if (size := path.stat().st_size) > _MOST_BYTES:
        raise _refused(path, f"is over {_MOST_BYTES // 10**6} MB")
    with open_to_read(path) as file:
        data = file.read(size)
    too_large = _refused(path, f"has {_PIXEL_LIMIT:,} pixels or more")
    try:
        with Image.open(BytesIO(data), formats=["JPEG", "PNG", "GIF"]) as image:
            if image.width * image.height >= _PIXEL_LIMIT:
                raise too_large
            if getattr(image, "n_frames", 1) > _MOST_FRAMES:
                raise _refused(path, f"has over {_MOST_FRAMES} frames")
    except Image.DecompressionBombError:
        raise too_large from None
    except (UnidentifiedImageError, OSError, ValueError, EOFError):
        raise _refused(path, "is not a JPEG, PNG or GIF image") from None
    return data


def _refused(path: Path, fault: str) -> ToolError:
    return ToolError(f"Nothing was posted: {path} {fault}. Send another.", "invalid_arguments")
