import re

from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from mmn_tf.documents.index import IndexCache
from mmn_tf.documents.search import ask_documents
from mmn_tf.tasks import TASKS
from mmn_tf.tasks.span.answer import SpanAnswer


class PatternReader:
    """Answers with the first match of a regular expression, or abstains."""

    task = TASKS["span"]

    def __init__(self, pattern):
        self.pattern, self.index_cache, self.passages = re.compile(pattern), IndexCache(), []

    def stream(self, examples, *, top_k):
        for example in examples:
            self.passages.append(example.passage)
            match = self.pattern.search(example.passage)
            yield example, SpanAnswer(match[0], *match.span(), 0.8) if match else SpanAnswer("", 0, 0, 0.0)

    def ask(self, question, paths, top_k=1, encoding="utf-8"):
        return ask_documents(self, self.index_cache, question, paths, top_k, encoding)


def write_pdf(path, pages):
    """Each page is a list of lines."""
    with PdfPages(path) as pdf:
        for lines in pages:
            figure = Figure()
            for index, line in enumerate(lines):
                figure.text(0.1, 0.9 - 0.05 * index, line)
            pdf.savefig(figure)
    return path
