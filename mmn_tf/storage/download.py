"""Downloads with a checksum."""

from pathlib import Path

import pooch

from mmn_tf.errors import UserError


def download_archive(url: str, sha256: str, directory: Path) -> None:
    """Downloads a zip file into `directory`, with a progress bar, and extracts it there if its SHA-256 matches."""
    try:
        pooch.retrieve(url, sha256, "archive.zip", directory, pooch.Unzip(extract_dir="."), progressbar=True)
    except OSError as error:  # The base class of the `requests` library's errors.
        raise UserError(f"could not download {url} ({error})") from error
    except ValueError as error:
        raise UserError(f"the download of {url} is corrupt or truncated (wrong SHA-256)") from error
