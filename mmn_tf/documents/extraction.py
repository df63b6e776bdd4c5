"""Reads a text, Markdown, HTML or PDF file as documents."""

import threading
from collections.abc import Iterator
from pathlib import Path

from mmn_tf.documents.document import Document
from mmn_tf.documents.html_text import extract_html_text
from mmn_tf.errors import UserError
from mmn_tf.storage import files

PDF_SUFFIX = ".pdf"
MARKDOWN_SUFFIXES = (".md", ".markdown")
HTML_SUFFIXES = (".html", ".htm", ".xhtml")

_PDFIUM_LOCK = threading.Lock()  # PDFium is not thread-safe, even across files.
_PDFIUM_SOFT_HYPHENS = str.maketrans("", "", "\x02\ufffe")  # They replace the hyphen and line break in a split word.


def read_documents(path: Path, encoding: str) -> Iterator[Document]:
    """Yields one document, or one for each page of a PDF that has text. Any other suffix is read as plain text.

    Raises:
        UserError: If the file cannot be read. The message names it.
    """
    suffix = path.suffix.lower()
    with files.translate_read_errors(path):
        if suffix == PDF_SUFFIX:
            yield from _read_pdf_pages(path)
            return
        text = _decode_text(path, encoding)
    if suffix in HTML_SUFFIXES:
        try:
            visible_text, source_map = extract_html_text(text)
        except ValueError as error:  # From a numeric character reference with thousands of digits.
            raise UserError(f"{path}: is not readable HTML ({error})") from error
        yield Document(str(path), visible_text, source_map=source_map)
    else:
        yield Document(str(path), text, is_markdown=suffix in MARKDOWN_SUFFIXES)


def _decode_text(path: Path, encoding: str) -> str:
    try:
        text = path.read_bytes().decode(encoding)
    except UnicodeError:
        text = None
    if text is None or "\0" in text:
        raise UserError(
            f"{path}: is not {encoding.upper()} text; if it is text, name its encoding, as in --encoding=cp1252 or "
            "--encoding=utf-16, or save it as UTF-8"
        )
    return text


def _read_pdf_pages(path: Path) -> Iterator[Document]:
    import pypdfium2

    has_text = False
    try:
        with _PDFIUM_LOCK, path.open("rb") as file, pypdfium2.PdfDocument(file) as pdf:
            for page_number, page in enumerate(pdf, 1):
                text = page.get_textpage().get_text_range().translate(_PDFIUM_SOFT_HYPHENS)
                page.close()
                if text.strip():
                    has_text = True
                    yield Document(str(path), text.replace("\r\n", "\n"), page_number)
    except pypdfium2.PdfiumError as error:
        raise UserError(f"{path}: is not a readable PDF ({error})") from error
    if not has_text:
        raise UserError(f"{path}: has no text layer; a scanned PDF needs OCR first")
